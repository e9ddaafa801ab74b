#include "queue.h"

#include <stdlib.h>

#include "decoder.h"

void pm_queue_push(struct pm_queue *queue, const uint8_t *record, size_t size, uint64_t time, int stream) {
    PUSH(queue->entries, struct pm_queued) = (struct pm_queued){time, queue->bytes.count, stream};
    memcpy(pm_extend(&queue->bytes, size, 1), record, size);
}

static void swap(struct pm_vector *first, struct pm_vector *second) {
    struct pm_vector held = *first;
    *first = *second;
    *second = held;
}

static size_t end_of_run(const struct pm_queued *entries, size_t start, size_t count) {
    size_t end = start < count ? start + 1 : count;
    while (end < count && entries[end - 1].time <= entries[end].time) end++;
    return end;
}

/* A merge of the runs that are already in order: stable, and a few passes where qsort would take twenty. */
static void sort(struct pm_queue *queue) {
    size_t count = queue->entries.count;
    while (end_of_run(queue->entries.items, 0, count) < count) {
        const struct pm_queued *from = queue->entries.items;
        queue->spare_entries.count = 0;
        struct pm_queued *to = pm_extend(&queue->spare_entries, count, sizeof *to);
        for (size_t left = 0; left < count;) {
            size_t middle = end_of_run(from, left, count), end = end_of_run(from, middle, count), right = middle;
            while (left < middle || right < end) {
                bool take_left = right == end || (left < middle && from[left].time <= from[right].time);
                *to++ = from[take_left ? left++ : right++];
            }
            left = end;
        }
        swap(&queue->entries, &queue->spare_entries);
    }
}

void pm_queue_pop(struct pm_queue *queue, uint64_t until,
                  void (*deliver)(void *context, const uint8_t *record, const struct pm_queued *entry), void *context) {
    sort(queue);
    if (!queue->entries.count || ITEMS(queue->entries, struct pm_queued)->time > until) return;
    swap(&queue->entries, &queue->spare_entries);
    swap(&queue->bytes, &queue->spare_bytes);
    queue->entries.count = queue->bytes.count = 0;
    FOR_EACH(struct pm_queued, entry, queue->spare_entries) {
        const uint8_t *record = ITEMS(queue->spare_bytes, uint8_t) + entry->offset;
        if (entry->time <= until) deliver(context, record, entry);
        else pm_queue_push(queue, record, pm_record_at(record).header.size, entry->time, entry->stream);
    }
}

void pm_queue_clear(struct pm_queue *queue) {
    free(queue->bytes.items);
    free(queue->entries.items);
    free(queue->spare_bytes.items);
    free(queue->spare_entries.items);
    *queue = (struct pm_queue){0};
}
