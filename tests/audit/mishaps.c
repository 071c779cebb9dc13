/* Preloaded into a process, to move its calendar and to kill it at a chosen step. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* DAYS_AGO names a link whose target is a number, so that it can change while the process runs. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    const char *link = getenv("DAYS_AGO");
    char days[16] = "";
    int result = real(clock, time);
    if (result == 0 && clock == CLOCK_REALTIME && link && readlink(link, days, sizeof days - 1) > 0)
        time->tv_sec -= atol(days) * 86400;
    return result;
}

static void step(void) {
    static int steps;
    const char *last = getenv("KILL_AT_STEP");
    if (last && ++steps == atoi(last))
        raise(SIGKILL);
}

/* A killed process loses nothing that it has written, so the real call is not needed. */
int fsync(int file) {
    (void)file;
    step();
    return 0;
}

int rename(const char *from, const char *to) {
    int (*real)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
    step();
    return real(from, to);
}

int unlink(const char *path) {
    int (*real)(const char *) = dlsym(RTLD_NEXT, "unlink");
    step();
    return real(path);
}
