/* Every position keeps a table of its own, so nothing is ever undone: the most space, for no way back. */
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "search.h"

typedef struct {
    size_t parent;
    int depth, value;
    Move move, choice; /* the move that led here, and the best one from here */
    Board *board;      /* held while the node waits in the queue */
} Node;

/* Only as long as the table in use, so it must never be copied as a struct. */
static Board *clone_board(const Board *board) {
    size_t bytes = offsetof(Board, distance) + board->cells * board->cells;
    return memcpy(resize(NULL, bytes), board, bytes);
}

static void offer(Node *node, Move move, int value_after) {
    if (move.score - value_after >= node->value) {
        node->value = move.score - value_after;
        node->choice = move;
    }
}

Move breadth_first(const Board *board, int depth) {
    static Move moves[MAX_MOVES];
    size_t length = 1, capacity = 1;
    Node *nodes = resize(NULL, sizeof *nodes);
    nodes[0] = (Node){.depth = depth, .board = clone_board(board)};
    for (size_t next = 0; next < length; next++) {
        int count = good_moves(nodes[next].board, moves);
        if (length + count > capacity) {
            capacity = 2 * (length + count);
            nodes = resize(nodes, capacity * sizeof *nodes);
        }
        Node *node = &nodes[next];
        node->value = count ? INT_MIN : 0;
        if (node->depth == 1) {
            while (count--) offer(node, moves[count], 0);
        } else {
            for (int i = 0; i < count; i++) {
                Node *child = &nodes[length++];
                *child = (Node){next, node->depth - 1, .move = moves[i], .board = clone_board(node->board)};
                make_move(child->board, moves[i], NULL);
            }
        }
        free(node->board);
    }
    /* Backwards: children come before their parents, and the first of equal moves has the last word. */
    while (--length) offer(&nodes[nodes[length].parent], nodes[length].move, nodes[length].value);
    Move choice = nodes[0].choice;
    free(nodes);
    return choice;
}
