/* The MPI side of the comparisons: the rows and counts of ../ranks, where they are explained.
 * Usage: mpi SUBCOMMAND SCALE [allocate|create|dynamic] */
#include <mpi.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define BARRIER() MPI_Barrier(WORLD)
#include "timing.h"

#define I64 MPI_INT64_T
#define U64 MPI_UINT64_T
#define F64 MPI_DOUBLE

#include "work.h"
#include "programs.h"

/* Sets *at to the displacement at which rank 1's memory starts. */
static MPI_Win open_window(const char *flavor, int bytes, MPI_Aint *at) {
    MPI_Win w;
    char *mem;
    *at = 0;
    if (!strcmp(flavor, "allocate")) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &mem, &w);
    } else if (!strcmp(flavor, "create")) {
        mem = malloc(bytes);
        MPI_Win_create(mem, bytes, 1, MPI_INFO_NULL, WORLD, &w);
    } else {
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &mem);
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w);
        MPI_Win_attach(w, mem, bytes);
        MPI_Get_address(mem, at);
        MPI_Bcast(at, 1, MPI_AINT, 1, WORLD);
    }
    memset(mem, 0, bytes);
    return w;
}

static void window(const char *flavor) {
    enum { DOUBLES = MEBIBYTE / 8, COLUMN = 1024, STRIDE = 16, ACC = 8192 };
    MPI_Aint at;
    MPI_Win w = open_window(flavor, MEBIBYTE, &at);
    double *local = ones(MEBIBYTE);
    int64_t one = 1, zero = 0, old;
    MPI_Request r;
    MPI_Datatype column;
    MPI_Type_vector(COLUMN, 1, STRIDE, F64, &column);
    MPI_Type_commit(&column);
    int origin = rank == 0;

    MPI_Win_lock_all(0, w);
    ROW("put8", origin, 20000, MPI_Put(&one, 1, I64, 1, at, 1, I64, w); MPI_Win_flush(1, w));
    ROW("get8", origin, 20000, MPI_Get(&old, 1, I64, 1, at, 1, I64, w); MPI_Win_flush(1, w));
    ROW("rput8", origin, 20000, MPI_Rput(&one, 1, I64, 1, at, 1, I64, w, &r);
        MPI_Wait(&r, MPI_STATUS_IGNORE); MPI_Win_flush(1, w));
    ROW("put8x64", origin, 500,
        for (int k = 0; k < 64; k++) MPI_Put(&one, 1, I64, 1, at + 8 * k, 1, I64, w);
        MPI_Win_flush(1, w));
    ROW("fop", origin, 20000, MPI_Fetch_and_op(&one, &old, I64, 1, at, MPI_SUM, w); MPI_Win_flush(1, w));
    ROW("cas", origin, 20000, MPI_Compare_and_swap(&one, &zero, &old, I64, 1, at, w); MPI_Win_flush(1, w));
    ROW("fop-contended", 1, 20000, MPI_Fetch_and_op(&one, &old, I64, 1, at, MPI_SUM, w); MPI_Win_flush(1, w));
    ROW("put1M", origin, 100, MPI_Put(local, DOUBLES, F64, 1, at, DOUBLES, F64, w); MPI_Win_flush(1, w));
    ROW("get1M", origin, 100, MPI_Get(local, DOUBLES, F64, 1, at, DOUBLES, F64, w); MPI_Win_flush(1, w));
    ROW("putcolumn", origin, 100, MPI_Put(local, COLUMN, F64, 1, at, 1, column, w); MPI_Win_flush(1, w));
    ROW("acc64K", origin, 200, MPI_Accumulate(local, ACC, F64, 1, at, ACC, F64, MPI_SUM, w); MPI_Win_flush(1, w));
    MPI_Win_unlock_all(w);

    ROW("lock-put8-unlock", origin, 10000, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w);
        MPI_Put(&one, 1, I64, 1, at, 1, I64, w); MPI_Win_unlock(1, w));
    MPI_Win_fence(0, w);
    ROW("fence-put8", 1, 10000, if (origin) MPI_Put(&one, 1, I64, 1, at, 1, I64, w); MPI_Win_fence(0, w));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w);
    ROW("barrier", 1, 10000, MPI_Barrier(WORLD));

    double *volatile spare = ones(MEBIBYTE); /* volatile, or the compiler drops the copies */
    ROW("copy1M", origin, 20 * scale, memcpy(spare, local, MEBIBYTE));
    MPI_Win_free(&w);
}

static void sweep(const char *flavor) {
    enum { LARGEST = 16 * MEBIBYTE };
    MPI_Aint at;
    MPI_Win w = open_window(flavor, LARGEST, &at);
    char *local = (char *)ones(LARGEST), name[64];
    int origin = rank == 0;

#define SWEEP(op, call)                                                             \
    for (int size = 8; size <= LARGEST; size *= 2) {                                \
        int count = clamp(4 * MEBIBYTE / size, 1, 1024);                            \
        snprintf(name, sizeof name, "%s/%s/latency/%d", flavor, op, size);          \
        ROW(name, origin, count,                                                    \
            call(local, size, MPI_BYTE, 1, at, size, MPI_BYTE, w); MPI_Win_flush(1, w)); \
        int depth = clamp(LARGEST / size, 1, 64), offset = 0;                       \
        snprintf(name, sizeof name, "%s/%s/bandwidth/%d", flavor, op, size);        \
        ROW(name, origin, count > depth ? count : depth,                            \
            call(local + offset, size, MPI_BYTE, 1, at + offset, size, MPI_BYTE, w); \
            if ((offset += size) == depth * size) { offset = 0; MPI_Win_flush(1, w); }); \
    }

    MPI_Win_lock_all(0, w);
    SWEEP("put", MPI_Put);
    SWEEP("get", MPI_Get);
    MPI_Win_unlock_all(w);
    MPI_Win_free(&w);
}

static void ping_pong(double *buf, int n) {
    if (rank == 0) MPI_Send(buf, n, F64, 1, 0, WORLD);
    MPI_Recv(buf, n, F64, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(buf, n, F64, 0, 0, WORLD);
}

static void collective(void) {
    enum { DOUBLES = MEBIBYTE / 8 };
    double *send = ones(MEBIBYTE), *recv = ones(MEBIBYTE);
    int root = 0;
    ROW("allreduce8", 1, 2000, MPI_Allreduce(send, recv, 1, F64, MPI_SUM, WORLD));
    ROW("allreduce1M", 1, 20, MPI_Allreduce(send, recv, DOUBLES, F64, MPI_SUM, WORLD));
    ROW("bcast8", 1, 2000, MPI_Bcast(recv, 1, F64, root ^= 1, WORLD));
    ROW("bcast1M", 1, 20, MPI_Bcast(recv, DOUBLES, F64, root ^= 1, WORLD));
    ROW("pingpong8", 1, 2000, ping_pong(recv, 1));
    ROW("pingpong1M", 1, 20, ping_pong(recv, DOUBLES));
}

static void crowd(void) {
    MPI_Aint at;
    MPI_Win w = open_window("allocate", 8, &at);
    int64_t one = 1;
    int size;
    MPI_Comm_size(WORLD, &size);
    MPI_Win_fence(0, w);
    ROW("ring-put8-fence", 1, 100, MPI_Put(&one, 1, I64, (rank + 1) % size, at, 1, I64, w); MPI_Win_fence(0, w));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w);
    MPI_Win_free(&w);
}

static void idle(void) {
    BARRIER();
    double began = nanoseconds(CLOCK_MONOTONIC), used = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 1) usleep(1000000 / scale);
    BARRIER();
    used = nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - used;
    report("waiting-cpu", 100 * used / (nanoseconds(CLOCK_MONOTONIC) - began), "%");
}

static void start(void) {
    MPI_Aint at;
    MPI_Win w = open_window("allocate", 4096, &at);
    MPI_Win_free(&w);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    const char *subcommand = argc > 2 ? argv[1] : "", *flavor = argc > 3 ? argv[3] : "allocate";
    if (argc > 2) scale = clamp(atoi(argv[2]), 1, INT32_MAX);

    if (!strcmp(subcommand, "work")) work(flavor);
    else if (!strcmp(subcommand, "programs")) programs(flavor);
    else if (!strcmp(subcommand, "window")) window(flavor);
    else if (!strcmp(subcommand, "sweep")) sweep(flavor);
    else if (!strcmp(subcommand, "collective")) collective();
    else if (!strcmp(subcommand, "crowd")) crowd();
    else if (!strcmp(subcommand, "idle")) idle();
    else if (!strcmp(subcommand, "start")) start();
    else {
        fputs("usage: mpi work|programs|window|sweep|collective|crowd|idle|start SCALE [FLAVOR]\n", stderr);
        MPI_Abort(WORLD, 2);
    }
    MPI_Finalize();
    return 0;
}
