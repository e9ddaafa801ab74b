/* Call frame information, which libdw reads for us. It is loaded at run time, and its headers are not needed. */
#pragma once

#include "containers.h"

#define PM_REGISTERS 32

/* By DWARF number, with the copy of the stack that a sample took from `stack_start` up. */
struct pm_machine_state {
    uint64_t registers[PM_REGISTERS];
    const uint8_t *stack;
    uint64_t stack_start, stack_size;
};

struct pm_frame_tables;
/* How to get from one instruction to its caller's registers. The caller frees it. */
struct pm_frame_rules;

/* Reads all that it needs at once. NULL if the file cannot be read. */
struct pm_frame_tables *pm_frame_tables_read(int fd);
void pm_frame_tables_free(struct pm_frame_tables *tables);
struct pm_frame_rules *pm_frame_rules_at(const struct pm_frame_tables *tables, uint64_t file_offset);

enum pm_recovery { PM_RECOVERED, PM_UNCHANGED, PM_UNDEFINED, PM_OUT_OF_REACH };

bool pm_read_stack(const struct pm_machine_state *state, uint64_t address, uint64_t *value);
/* The number of the register that holds the return address. */
int pm_frame_return_column(struct pm_frame_rules *rules, bool *is_signal_frame);
/* The canonical frame address, which is the caller's stack pointer. */
bool pm_frame_address(struct pm_frame_rules *rules, const struct pm_machine_state *state, uint64_t *address);
enum pm_recovery pm_frame_register(struct pm_frame_rules *rules, const struct pm_machine_state *state,
                                   uint64_t frame_address, int number, uint64_t *value);
