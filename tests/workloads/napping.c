/* A known number of user instructions, in bursts. After each it sleeps for up to 4 ms.
 * usage: napping INSTRUCTIONS BURSTS */
#include <stdlib.h>
#include <unistd.h>

#include "counted.h"

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    unsigned long bursts = strtoul(argv[2], NULL, 10), each = strtoul(argv[1], NULL, 10) / bursts;
    while (bursts--) {
        execute(each);
        usleep(rand() % 4000);
    }
    return 0;
}
