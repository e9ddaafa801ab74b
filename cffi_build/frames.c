#include "frames.h"

#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdlib.h>

/* libdw's Dwarf_Op, and the few of its and libelf's constants that we pass. All are ABI. */
struct operation {
    uint8_t atom;
    uint64_t number, number2, offset;
};
enum { DWARF_C_READ = 0, ELF_C_READ = 1, ELF_C_FDDONE = 6 };

#define FUNCTIONS(F) \
    F(unsigned, elf_version, unsigned) \
    F(void *, elf_begin, int, int, void *) \
    F(int, elf_cntl, void *, int) \
    F(int, elf_end, void *) \
    F(int, elf_getshdrstrndx, void *, size_t *) \
    F(void *, elf_nextscn, void *, void *) \
    F(char *, elf_strptr, void *, size_t, size_t) \
    F(Elf64_Shdr *, gelf_getshdr, void *, Elf64_Shdr *) \
    F(Elf64_Phdr *, gelf_getphdr, void *, int, Elf64_Phdr *) \
    F(void *, dwarf_begin_elf, void *, int, void *) \
    F(int, dwarf_end, void *) \
    F(void *, dwarf_getcfi, void *) \
    F(void *, dwarf_getcfi_elf, void *) \
    F(int, dwarf_cfi_end, void *) \
    F(int, dwarf_cfi_addrframe, void *, uint64_t, struct pm_frame_rules **) \
    F(int, dwarf_frame_info, struct pm_frame_rules *, uint64_t *, uint64_t *, bool *) \
    F(int, dwarf_frame_cfa, struct pm_frame_rules *, struct operation **, size_t *) \
    F(int, dwarf_frame_register, struct pm_frame_rules *, int, struct operation *, struct operation **, size_t *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)
static bool is_loaded;

static void load(void) {
    void *library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
#define FIND(result, name, ...) &&(name = dlsym(library, #name))
    is_loaded = library FUNCTIONS(FIND) && elf_version(EV_CURRENT);
}

bool pm_frames_load_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}

struct pm_frame_tables {
    void *elf, *dwarf, *eh_frame, *debug_frame;
    struct pm_vector code; /* Elf64_Phdr */
};

static bool has_debug_frame(void *elf) {
    size_t names;
    Elf64_Shdr header;
    if (elf_getshdrstrndx(elf, &names)) return false;
    for (void *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (name && (!strcmp(name, ".debug_frame") || !strcmp(name, ".zdebug_frame"))) return true;
    }
    return false;
}

struct pm_frame_tables *pm_frame_tables_read(int fd) {
    /* Not mapped: a binary that is rebuilt in place would then kill us with SIGBUS. */
    void *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!elf) return NULL;
    struct pm_frame_tables *tables = pm_allocate(sizeof *tables);
    tables->elf = elf;
    Elf64_Phdr segment;
    for (int index = 0; gelf_getphdr(elf, index, &segment); index++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) PUSH(tables->code, Elf64_Phdr) = segment;
    tables->eh_frame = dwarf_getcfi_elf(elf);
    /* Opening the DWARF reads all of it, and few binaries keep their frames there. */
    if (has_debug_frame(elf) && (tables->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL)))
        tables->debug_frame = dwarf_getcfi(tables->dwarf);
    elf_cntl(elf, ELF_C_FDDONE);
    return tables;
}

void pm_frame_tables_free(struct pm_frame_tables *tables) {
    if (!tables) return;
    if (tables->eh_frame) dwarf_cfi_end(tables->eh_frame);
    if (tables->dwarf) dwarf_end(tables->dwarf);
    elf_end(tables->elf);
    free(tables->code.items);
    free(tables);
}

struct pm_frame_rules *pm_frame_rules_at(const struct pm_frame_tables *tables, uint64_t file_offset) {
    FOR_EACH(Elf64_Phdr, segment, tables->code) {
        if (file_offset - segment->p_offset >= segment->p_filesz) continue;
        uint64_t address = file_offset - segment->p_offset + segment->p_vaddr;
        struct pm_frame_rules *rules;
        if (tables->eh_frame && !dwarf_cfi_addrframe(tables->eh_frame, address, &rules)) return rules;
        if (tables->debug_frame && !dwarf_cfi_addrframe(tables->debug_frame, address, &rules)) return rules;
    }
    return NULL;
}

bool pm_read_stack(const struct pm_machine_state *state, uint64_t address, uint64_t *value) {
    if (state->stack_size < 8 || address - state->stack_start > state->stack_size - 8) return false;
    memcpy(value, state->stack + (address - state->stack_start), 8);
    return true;
}

/* The operations that compilers, linkers and hand-written assembly use in frame rules (DWARF 5, 7.7.1). */
enum {
    OP_DEREF = 0x06, OP_CONST1U = 0x08, OP_CONSTS = 0x11, OP_DROP = 0x13, OP_AND = 0x1a, OP_MINUS = 0x1c,
    OP_MUL = 0x1e, OP_PLUS = 0x22, OP_PLUS_UCONST = 0x23, OP_SHL = 0x24, OP_GE = 0x2a, OP_LIT0 = 0x30,
    OP_LIT31 = 0x4f, OP_BREG0 = 0x70, OP_BREG31 = 0x8f, OP_REGX = 0x90, OP_BREGX = 0x92,
    OP_CALL_FRAME_CFA = 0x9c, OP_STACK_VALUE = 0x9f,
};

static bool operand_of(const struct operation *op, const struct pm_machine_state *state, uint64_t frame_address,
                       uint64_t *value) {
    switch (op->atom) {
    case OP_CALL_FRAME_CFA: *value = frame_address; return true;
    case OP_CONST1U ... OP_CONSTS: *value = op->number; return true;
    case OP_LIT0 ... OP_LIT31: *value = op->atom - OP_LIT0; return true;
    case OP_BREG0 ... OP_BREG31: *value = state->registers[op->atom - OP_BREG0] + op->number; return true;
    case OP_REGX:
    case OP_BREGX:
        if (op->number >= PM_REGISTERS) return false;
        *value = state->registers[op->number] + (op->atom == OP_BREGX ? op->number2 : 0);
        return true;
    default: return false;
    }
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right) {
    switch (atom) {
    case OP_AND: *left &= right; return true;
    case OP_MINUS: *left -= right; return true;
    case OP_MUL: *left *= right; return true;
    case OP_PLUS: *left += right; return true;
    case OP_SHL: *left = right < 64 ? *left << right : 0; return true;
    case OP_GE: *left = (int64_t)*left >= (int64_t)right; return true;
    default: return atom == OP_DROP;
    }
}

static bool evaluate(const struct operation *ops, size_t count, const struct pm_machine_state *state,
                     uint64_t frame_address, uint64_t *result) {
    enum { DEEPEST = 8 };
    uint64_t values[DEEPEST];
    size_t depth = 0;
    for (const struct operation *op = ops; op < ops + count && op->atom != OP_STACK_VALUE; op++) {
        if (depth < DEEPEST && operand_of(op, state, frame_address, &values[depth])) depth++;
        else if (depth && op->atom == OP_PLUS_UCONST) values[depth - 1] += op->number;
        else if (depth && op->atom == OP_DEREF && pm_read_stack(state, values[depth - 1], &values[depth - 1])) continue;
        else if (depth >= 2 && combine(op->atom, &values[depth - 2], values[depth - 1])) depth--;
        else return false;
    }
    if (depth) *result = values[depth - 1];
    return depth;
}

int pm_frame_return_column(struct pm_frame_rules *rules, bool *is_signal_frame) {
    return dwarf_frame_info(rules, NULL, NULL, is_signal_frame);
}

bool pm_frame_address(struct pm_frame_rules *rules, const struct pm_machine_state *state, uint64_t *address) {
    struct operation *ops;
    size_t count;
    return !dwarf_frame_cfa(rules, &ops, &count) && count && evaluate(ops, count, state, 0, address);
}

enum pm_recovery pm_frame_register(struct pm_frame_rules *rules, const struct pm_machine_state *state,
                                   uint64_t frame_address, int number, uint64_t *value) {
    struct operation room[3], *ops;
    size_t count;
    uint64_t result;
    if (dwarf_frame_register(rules, number, room, &ops, &count)) return PM_UNDEFINED;
    if (!count) return ops ? PM_UNDEFINED : PM_UNCHANGED;
    if (!evaluate(ops, count, state, frame_address, &result)) return PM_OUT_OF_REACH;
    if (ops[count - 1].atom != OP_STACK_VALUE && ops[count - 1].atom != OP_REGX)
        return pm_read_stack(state, result, value) ? PM_RECOVERED : PM_OUT_OF_REACH;
    *value = result;
    return PM_RECOVERED;
}
