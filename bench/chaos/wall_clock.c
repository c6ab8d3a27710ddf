/* Preloaded, it moves a process's wall clock by the seconds in the file WALL_CLOCK_FILE.
   libfaketime moves timed waits too, so that Python's threads hang after a step back. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int (*true_clock)(clockid_t, struct timespec *);
static volatile int64_t *ahead;

__attribute__((constructor)) static void open_clock(void) {
    int file = open(getenv("WALL_CLOCK_FILE"), O_RDONLY);
    ahead = mmap(NULL, sizeof *ahead, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    true_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    if (!true_clock) open_clock(); /* Another library's constructor may come first. */
    int result = true_clock(clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec += *ahead;
    return result;
}
