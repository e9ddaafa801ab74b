/* Marbles. A square of marbles in four colours lies in a ring of empty cells. A turn removes two marbles
 * of one colour, and scores the length of the shortest path between them through empty cells. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "search.h"

static const char USAGE[] =
    "usage: marbles [--undo recompute|copy|deltas] [--breadth-first] [--size 2-13] [--depth 1-16]\n"
    "               [--rival-depth 1-16] [--boards N] [--seed N] [--moves]\n";

static struct {
    int size, depth[2], boards, seed, breadth_first, print_moves;
    Undo undo;
} options = {.size = 6, .depth = {3, 2}, .boards = 50, .seed = 1, .undo = COPY};

static void fail(const char *argument) {
    if (argument) fprintf(stderr, "marbles: cannot use '%s'\n", argument);
    fputs(USAGE, stderr);
    exit(2);
}

static int number(const char *text, int low, int high) {
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < low || value > high) fail(text);
    return value;
}

static Undo undo_named(const char *name) {
    static const char *const names[] = {[RECOMPUTE] = "recompute", [COPY] = "copy", [DELTAS] = "deltas"};
    Undo undo = RECOMPUTE;
    while (strcmp(name, names[undo]))
        if (undo++ == DELTAS) fail(name);
    return undo;
}

static void parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"undo", required_argument, NULL, 'u'},   {"breadth-first", no_argument, NULL, 'f'},
        {"size", required_argument, NULL, 'n'},   {"moves", no_argument, NULL, 'm'},
        {"depth", required_argument, NULL, 'd'},  {"rival-depth", required_argument, NULL, 'r'},
        {"boards", required_argument, NULL, 'b'}, {"seed", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'u': options.undo = undo_named(optarg); break;
        case 'f': options.breadth_first = 1; break;
        case 'n': options.size = number(optarg, 2, MAX_SIZE); break;
        case 'm': options.print_moves = 1; break;
        case 'd': options.depth[0] = number(optarg, 1, MAX_DEPTH); break;
        case 'r': options.depth[1] = number(optarg, 1, MAX_DEPTH); break;
        case 'b': options.boards = number(optarg, 1, 1000000); break;
        case 's': options.seed = number(optarg, 0, 1000000000); break;
        case 'h': fputs(USAGE, stdout); exit(0);
        default: fail(NULL);
        }
    }
    if (optind < argc) fail(argv[optind]);
}

static void print_board(const Board *board) {
    for (int cell = 0; cell < board->cells; cell++)
        printf("%c%s", ".rgby"[board->colour[cell]], (cell + 1) % board->width ? "" : "\n");
}

static void play(int seed, int player, long scores[2]) {
    static Board board;
    deal(&board, options.size, seed);
    if (options.print_moves) print_board(&board);
    for (;; player = !player) {
        int depth = options.depth[player], width = board.width;
        Move move = options.breadth_first ? breadth_first(&board, depth)
                                          : depth_first(&board, depth, options.undo);
        if (!move.score) return;
        make_move(&board, move, NULL);
        scores[player] += move.score;
        if (options.print_moves)
            printf("%c takes %d,%d and %d,%d for %d\n", 'A' + player, move.from / width, move.from % width,
                   move.to / width, move.to % width, move.score);
    }
}

int main(int argc, char **argv) {
    long scores[2] = {0, 0};
    parse_options(argc, argv);
    for (int board = 0; board < options.boards; board++) {
        play(options.seed + board, 0, scores);
        play(options.seed + board, 1, scores);
    }
    printf("A (depth %d) scores %ld, B (depth %d) scores %ld\n", options.depth[0], scores[0],
           options.depth[1], scores[1]);
    return 0;
}
