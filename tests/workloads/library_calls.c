/* Calls through PLT stubs that all run equally often, so that counts cannot tell where each leads.
 * On x86-64 the symbols `memchr` and `strcmp` are resolvers, which run once. Build with -fno-builtin. */
#include <stdlib.h>
#include <string.h>

int main(void) {
    long sum = 0;
    for (int i = 0; i < 20000; i++) {
        char text[] = {'1' + i % 9, 0};
        sum += strtol(text, NULL, 10) + strtoul(text, NULL, 16) + random() + lrand48();
        for (int j = 0; j < 2; j++) sum += memchr(text, '5', 2) != NULL;
        for (int j = 0; j < 3; j++) sum += strcmp(text, "5");
    }
    return sum == 0;
}
