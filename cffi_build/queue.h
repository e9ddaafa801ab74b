/* Records that wait for their turn. Each CPU's come in order, but CPUs are read one after another. */
#pragma once

#include "containers.h"

struct pm_queued {
    uint64_t time;
    uint64_t offset : 40, stream : 24;
};

struct pm_queue {
    struct pm_vector bytes, entries, spare_bytes, spare_entries;
};

void pm_queue_push(struct pm_queue *queue, const uint8_t *record, size_t size, uint64_t time, int stream);
/* Hands over the records up to `until`, by time and then by arrival, and keeps the rest. */
void pm_queue_pop(struct pm_queue *queue, uint64_t until,
                  void (*deliver)(void *context, const uint8_t *record, const struct pm_queued *entry), void *context);
void pm_queue_clear(struct pm_queue *queue);
