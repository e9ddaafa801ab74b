/* Builds a batch: run-time addresses become locations, and what repeats is numbered once. */
#pragma once

#include "decoder.h"
#include "processes.h"

struct pm_builder {
    struct pm_batch batch;
    uint64_t serial;
    struct pm_keys tasks, files, locations, stacks;
    struct pm_map tallies;
    /* Call chains as they came, with their stacks: most repeat, and then need no lookups. */
    struct pm_keys chains;
    struct pm_vector stack_of_chain, chain, frames, file_key;
};

/* Everything about a sample that does not depend on which event it is a sample of. */
struct pm_place {
    const struct pm_stream *stream;
    const struct pm_decoded *decoded;
    const struct pm_thread *thread;
    const struct pm_space *kernel;
};

void pm_builder_add_sample(struct pm_builder *builder, const struct pm_place *place, int32_t event, uint64_t weight);
void pm_builder_add_tally(struct pm_builder *builder, int32_t event, uint64_t cgroup, double count);
struct pm_losses *pm_builder_losses(struct pm_builder *builder, int32_t event);
/* Hands over the batch, and frees the rest. The builder then starts on the next. */
struct pm_batch *pm_builder_finish(struct pm_builder *builder);
