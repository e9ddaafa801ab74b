#include "board.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *resize(void *memory, uint64_t bytes) {
    memory = realloc(memory, bytes);
    if (!memory) {
        fputs("marbles: out of memory; try a smaller --size or --depth\n", stderr);
        exit(1);
    }
    return memory;
}

void deal(Board *board, int size, uint64_t seed) {
    board->width = size + 2;
    board->cells = board->width * board->width;
    memset(board->colour, EMPTY, sizeof board->colour);
    for (int row = 1; row <= size; row++) {
        for (int column = 1; column <= size; column++) {
            seed = seed * 6364136223846793005u + 1442695040888963407u;
            board->colour[row * board->width + column] = 1 + (seed >> 33) % COLOURS;
        }
    }
    recompute_distances(board);
}

/* One step of Floyd-Warshall: lets paths cross the cell `via`. */
static void relax(Board *board, int via, Deltas *deltas) {
    int cells = board->cells;
    const Distance *onward = &board->distance[via * cells];
    for (int from = 0; from < cells; from++) {
        Distance *row = &board->distance[from * cells];
        int first_leg = row[via];
        if (first_leg == NO_PATH) continue;
        for (int to = 0; to < cells; to++) {
            int length = first_leg + onward[to];
            if (length >= row[to]) continue;
            if (deltas) {
                deltas->entries[deltas->count].index = from * cells + to;
                deltas->entries[deltas->count++].old = row[to];
            }
            row[to] = length;
        }
    }
}

void recompute_distances(Board *board) {
    int width = board->width, cells = board->cells;
    Distance *distance = board->distance;
    memset(distance, NO_PATH, cells * cells);
    for (int cell = 0; cell < cells; cell++) {
        int right = cell + 1, below = cell + width;
        distance[cell * cells + cell] = 0;
        if (right % width) distance[cell * cells + right] = distance[right * cells + cell] = 1;
        if (below < cells) distance[cell * cells + below] = distance[below * cells + cell] = 1;
    }
    for (int cell = 0; cell < cells; cell++)
        if (board->colour[cell] == EMPTY) relax(board, cell, NULL);
}

void make_move(Board *board, Move move, Deltas *deltas) {
    if (deltas) deltas->count = 0;
    board->colour[move.from] = board->colour[move.to] = EMPTY;
    relax(board, move.from, deltas);
    relax(board, move.to, deltas);
}

void undo_deltas(Board *board, const Deltas *deltas) {
    for (int i = deltas->count; i--;) board->distance[deltas->entries[i].index] = deltas->entries[i].old;
}

int good_moves(const Board *board, Move *moves) {
    int cells = board->cells, count = 0, best = 0, kept = 0;
    for (int from = 0; from < cells; from++) {
        if (board->colour[from] == EMPTY) continue;
        for (int to = from + 1; to < cells; to++) {
            Distance score = board->distance[from * cells + to];
            if (board->colour[to] != board->colour[from] || score == NO_PATH) continue;
            moves[count++] = (Move){from, to, score};
            if (score > best) best = score;
        }
    }
    for (int i = 0; i < count; i++)
        if (4 * moves[i].score >= 3 * best) moves[kept++] = moves[i];
    return kept;
}
