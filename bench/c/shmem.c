/* The OpenSHMEM side of the comparisons: the rows and counts of ../ranks/shmem.go.
 * Usage: shmem shmem SCALE */
#include <shmem.h>

#define BARRIER() shmem_barrier_all()
#include "timing.h"
#include "random.h"

static void ping_pong(long *flag, long turn) {
    if (rank == 0) shmem_long_p(flag, turn, 1);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, turn);
    if (rank == 1) shmem_long_p(flag, turn, 0);
}

enum { TABLE_WORDS = 4 << 20, SCATTERED_MANY = 1000 };

static void signalled(double *block, double *local, int words, long *flag, long turn) {
    if (rank == 0) shmem_double_put_signal(block, local, words, (uint64_t *)flag, turn, SHMEM_SIGNAL_SET, 1);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, turn);
    if (rank == 1) shmem_double_put_signal(block, local, words, (uint64_t *)flag, turn, SHMEM_SIGNAL_SET, 0);
}

int main(int argc, char **argv) {
    shmem_init();
    rank = shmem_my_pe();
    if (argc > 2) scale = clamp(atoi(argv[2]), 1, INT32_MAX);

    long *word = shmem_calloc(1, sizeof *word), *flag = shmem_calloc(1, sizeof *flag), turn = 0;
    double *block = shmem_calloc(1, MEBIBYTE), *local = ones(MEBIBYTE);
    long *table = shmem_malloc(TABLE_WORDS * sizeof *table);
    for (int i = 0; i < TABLE_WORDS; i++) table[i] = 1;
    int origin = rank == 0;

    ROW("p-quiet", origin, 20000, shmem_long_p(word, 1, 1); shmem_quiet());
    ROW("g", origin, 20000, shmem_long_g(word, 1));
    ROW("fetch-add", origin, 20000, shmem_long_atomic_fetch_add(word, 1, 1));
    ROW("put1M-quiet", origin, 100, shmem_double_put(block, local, MEBIBYTE / 8, 1); shmem_quiet());
    ROW("flag-pingpong", 1, 10000, ping_pong(flag, ++turn));
    ROW("put8-signal-pingpong", 1, 10000, signalled(block, local, 1, flag, ++turn));
    ROW("put4K-signal-pingpong", 1, 5000, signalled(block, local, 512, flag, ++turn));
    ROW("scattered-add", origin, 50,
        for (int i = 0; i < SCATTERED_MANY; i++) shmem_long_atomic_add(table + below(TABLE_WORDS), 1, 1);
        shmem_quiet());
    ROW("scattered-fetch-add", origin, 20000, shmem_long_atomic_fetch_add(table + below(TABLE_WORDS), 1, 1));
    ROW("barrier-all", 1, 10000, shmem_barrier_all());

    fflush(stdout);
    shmem_finalize();
    return 0;
}
