/* The timing loop of the C programs, twin of ranks/timing.go.
 * Define BARRIER() before including it, and set rank before the first ROW. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MEBIBYTE = 1 << 20, BATCHES = 7 };

static int rank;
static int scale = 1; /* divides the counts */

static double nanoseconds(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static int clamp(int n, int low, int high) { return n < low ? low : n > high ? high : n; }

static void report(const char *name, double value, const char *unit) {
    if (rank == 0) printf("%s %.3f %s\n", name, value, unit);
}

/* Memory that is never written is one shared page of zeros, which is too quick to read. */
static double *ones(size_t bytes) {
    double *p = malloc(bytes);
    for (size_t i = 0; i < bytes / sizeof *p; i++) p[i] = 1;
    return p;
}

/* Reports the time of one pass of the body: the median of BATCHES batches, after one that warms up.
 * In each batch `before` is not timed and `after` is. Ranks for which `active` is false wait in the barrier. */
#define BATCHED(name, active, count, before, after, ...) do {               \
    int passes = clamp((count) / scale, 1, INT32_MAX);                      \
    double ns[BATCHES + 1];                                                 \
    for (int batch = 0; batch <= BATCHES; batch++) {                        \
        BARRIER();                                                          \
        before;                                                             \
        double began = nanoseconds(CLOCK_MONOTONIC);                        \
        if (active) for (int pass = 0; pass < passes; pass++) { __VA_ARGS__; } \
        after;                                                              \
        ns[batch] = (nanoseconds(CLOCK_MONOTONIC) - began) / passes;        \
    }                                                                       \
    BARRIER();                                                              \
    qsort(ns + 1, BATCHES, sizeof *ns, ascending);                          \
    report(name, ns[1 + BATCHES / 2], "ns");                                \
} while (0)

#define ROW(name, active, count, ...) BATCHED(name, active, count, , , __VA_ARGS__)

/* Every rank is active, and a batch lasts until all have finished it. */
#define JOINT_ROW(name, count, ...) BATCHED(name, 1, count, , BARRIER(), __VA_ARGS__)
