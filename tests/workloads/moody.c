/* Stands for a program that flags speed up or break: each -D has one sure effect. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#ifdef BROKEN
#error this build is broken
#endif

int main(int argc, char **argv)
{
#ifdef CRASH
    raise(SIGTERM);
#endif
#ifdef HANG
    pause();
#endif
#if !defined FAST && !defined WRONG
    usleep(100000);
#endif
    printf("%s ran as %d\n", argv[argc - 1], getpid());
#ifdef WRONG
    fputs("result 43\n", stderr);
#else
    fputs("result 42\n", stderr);
#endif
    return 0;
}
