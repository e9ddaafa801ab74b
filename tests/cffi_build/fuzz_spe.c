/* A libFuzzer target for the SPE decoder. An input is five words of clock, and then packets. */
#include <stdlib.h>

#include "decoder.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct pm_cursor input = {bytes, bytes + size, false};
    struct pm_timeline *timeline = pm_timeline_new(false, 0);
    struct pm_spe spe;
    pm_spe_init(&spe, timeline, 0, 1, true);
    uint64_t *clock[] = {&spe.time_zero, &spe.time_mult, &spe.time_shift, &spe.time_cycles, &spe.time_mask};
    for (size_t i = 0; i < sizeof clock / sizeof *clock; i++) *clock[i] = pm_next64(&input);
    size_t left = input.end - input.at, longest_packet = 10;
    if (left - pm_spe_feed(&spe, input.at, left) >= longest_packet) abort();
    pm_spe_end(&spe);
    pm_timeline_replay(timeline, UINT64_MAX);
    struct pm_batch *batch = pm_timeline_take(timeline);
    if (batch->samples.count != spe.records || batch->raws.count != spe.records || batch->malformed) abort();
    pm_batch_free(batch);
    pm_timeline_free(timeline);
    return 0;
}
