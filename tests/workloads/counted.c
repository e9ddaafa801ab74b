/* usage: counted INSTRUCTIONS */
#include "counted.h"

#include <stdlib.h>

int main(int argc, char **argv) {
    execute(argc > 1 ? strtoul(argv[1], NULL, 10) : 100);
    return 0;
}
