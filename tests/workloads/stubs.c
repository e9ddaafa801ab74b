/* A library that needs no C library, so that it links for any architecture. `call_X` calls only X. */
#define CALLS(name) \
    int name(void); \
    int call_##name(void) { return name() + 1; }

CALLS(first)
CALLS(second)
CALLS(third)
CALLS(taken)

/* A function whose address is taken too gets its stub in .plt.got. */
void *address_of_taken(void) { return taken; }

static __attribute__((noinline)) int hidden(int x) { return x * x + first(); }
int exported(int x) { return hidden(x) + 2; }
