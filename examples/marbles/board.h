/* The board, and the shortest paths across it. */
#include <stdint.h>

enum { EMPTY = 0, COLOURS = 4, MAX_SIZE = 13, MAX_CELLS = (MAX_SIZE + 2) * (MAX_SIZE + 2) };

/* Two cells are at most MAX_CELLS - 1 steps apart, so a byte holds any distance. */
typedef uint8_t Distance;
enum { NO_PATH = 255 };

typedef struct {
    int width, cells; /* of the square of marbles together with its ring of empty cells */
    uint8_t colour[MAX_CELLS];
    Distance distance[MAX_CELLS * MAX_CELLS]; /* cells x cells; a path crosses only empty cells */
} Board;

typedef struct {
    uint8_t from, to;
    Distance score;
} Move;

enum { MAX_MOVES = MAX_SIZE * MAX_SIZE * MAX_SIZE * MAX_SIZE / 2 };

/* The distances that a move overwrote. Each of its two removals can change every one. */
typedef struct {
    int count;
    struct { uint16_t index; Distance old; } entries[2 * MAX_CELLS * MAX_CELLS];
} Deltas;

void deal(Board *board, int size, uint64_t seed);
void recompute_distances(Board *board);
/* Removes the two marbles. `deltas`, unless NULL, gets what `undo_deltas` needs. */
void make_move(Board *board, Move move, Deltas *deltas);
void undo_deltas(Board *board, const Deltas *deltas);
/* Lists the moves that are worth at least 3/4 of the best, and returns their number. */
int good_moves(const Board *board, Move *moves);
/* Ends the program if there is no memory. */
void *resize(void *memory, uint64_t bytes);
