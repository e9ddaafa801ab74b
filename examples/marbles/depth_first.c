/* One board, changed on the way down the tree and put right on the way up. */
#include <limits.h>
#include <string.h>

#include "search.h"

/* Scratch space for each level of the tree. */
static struct {
    Move moves[MAX_MOVES];
    Distance copy[MAX_CELLS * MAX_CELLS];
    Deltas deltas;
} levels[MAX_DEPTH + 1];

static int search(Board *board, int depth, Undo undo, Move *choice);

static int value_after(Board *board, Move move, int depth, Undo undo) {
    size_t table_size = board->cells * board->cells;
    uint8_t colour = board->colour[move.from];
    Move reply;
    make_move(board, move, undo == DELTAS ? &levels[depth].deltas : NULL);
    int value = search(board, depth - 1, undo, &reply);
    board->colour[move.from] = board->colour[move.to] = colour;
    switch (undo) {
    case RECOMPUTE: recompute_distances(board); break;
    case COPY: memcpy(board->distance, levels[depth].copy, table_size); break;
    case DELTAS: undo_deltas(board, &levels[depth].deltas); break;
    }
    return value;
}

static int search(Board *board, int depth, Undo undo, Move *choice) {
    Move *moves = levels[depth].moves;
    int count = good_moves(board, moves), best = INT_MIN;
    if (undo == COPY && depth > 1) memcpy(levels[depth].copy, board->distance, board->cells * board->cells);
    for (int i = 0; i < count; i++) {
        int value = moves[i].score - (depth > 1 ? value_after(board, moves[i], depth, undo) : 0);
        if (value > best) {
            best = value;
            *choice = moves[i];
        }
    }
    return count ? best : 0;
}

Move depth_first(Board *board, int depth, Undo undo) {
    Move choice = {0};
    search(board, depth, undo, &choice);
    return choice;
}
