# Debug information and frame pointers give the profiler source lines and call chains.
CFLAGS ?= -O2 -g -fno-omit-frame-pointer -Wall -Wextra

marbles: main.c board.c depth_first.c breadth_first.c board.h search.h
	$(CC) $(CFLAGS) $(filter %.c,$^) -o $@

clean:
	rm -f marbles

.PHONY: clean
