/* Call chains for samples that hold registers and a piece of stack, or the hardware's own list of calls.
 *
 * Only Python can find and verify a binary, and the thread that drains the rings must not wait for it. So a
 * sample that needs a new binary is left queued, with all that follows, until Python has supplied the file. */
#pragma once

#include "decoder.h"
#include "frames.h"
#include "processes.h"

struct pm_unwinder {
    enum pm_machine machine;
    struct pm_keys files;
    struct pm_vector tables; /* for each file that was supplied, its pm_frame_tables or NULL */
    struct pm_map rules;     /* by file and offset */
    struct pm_vector chain, file_key;
    struct pm_file wanted;   /* its path is NULL while none is */
};

enum pm_unwound { PM_UNWOUND, PM_STACK_RAN_OUT, PM_NEEDS_FILE };

/* Points the sample at its whole chain, which is valid until the next call. */
enum pm_unwound pm_unwind(struct pm_unwinder *unwinder, const struct pm_stream *stream, const struct pm_space *space,
                          bool may_wait, struct pm_decoded *sample);
void pm_unwinder_supply(struct pm_unwinder *unwinder, struct pm_frame_tables *tables);
void pm_unwinder_clear(struct pm_unwinder *unwinder);
