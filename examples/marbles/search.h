/* Min-max to a fixed depth. A position's value is the lead that the player to move can gain from it. */
#include "board.h"

enum { MAX_DEPTH = 16 };

/* How a depth-first search gets its distances back after trying a move. */
typedef enum { RECOMPUTE, COPY, DELTAS } Undo;

/* Both return the first of the best moves, or one that scores 0 when no move is left. */
Move depth_first(Board *board, int depth, Undo undo);
Move breadth_first(const Board *board, int depth);
