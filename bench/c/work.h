/* The work rows: a part of mpi.c, and the twin of ../ranks/work.go. */
#include "random.h"

enum {
    LINK_WORDS = 1 << 22, SLOT_WORDS = 1 << 20, COUNTER_WORDS = 1 << 20, MATRIX_SIDE = 2048,
    SLOTS_AT = LINK_WORDS, COUNTERS_AT = SLOTS_AT + SLOT_WORDS, MATRIX_AT = COUNTERS_AT + COUNTER_WORDS,
    WORK_WORDS = MATRIX_AT + MATRIX_SIDE * MATRIX_SIDE,
    TILE_SIDE = 64, TILE = TILE_SIDE * TILE_SIDE, BULK_WORDS = 16 * MEBIBYTE / 8,
};

/* Returns this rank's part of a window of n 8-byte words, untouched. A created one is the start of own. */
static void *open_over(const char *flavor, void *own, MPI_Aint n, MPI_Win *w) {
    if (!strcmp(flavor, "allocate")) MPI_Win_allocate(8 * n, 8, MPI_INFO_NULL, WORLD, &own, w);
    else MPI_Win_create(own, 8 * n, 8, MPI_INFO_NULL, WORLD, w);
    return own;
}

static void *open_words(const char *flavor, MPI_Aint n, MPI_Win *w) {
    void *own = strcmp(flavor, "allocate") ? malloc(8 * n) : NULL;
    return memset(open_over(flavor, own, n, w), 0, 8 * n);
}

struct workload {
    MPI_Win w;
    int64_t *part, *inbox;
    double *ones;
    int peer;
};

static uint64_t checksum;

static void note(int64_t word) { checksum = (checksum + word) * 0x100000001b3; }

static void scattered(struct workload l) {
    enum { MANY = 256, LINE = 8 };
    int64_t masks[MANY];
    for (int i = 0; i < MANY; i++) masks[i] = below(LINK_WORDS);
    JOINT_ROW("xor-x256", 200,
        for (int i = 0; i < MANY; i++) MPI_Accumulate(masks + i, 1, I64, l.peer, below(LINK_WORDS), 1, I64, MPI_BXOR, l.w);
        MPI_Win_flush_all(l.w));
    JOINT_ROW("add-x256", 200,
        for (int i = 0; i < MANY; i++)
            MPI_Accumulate(l.ones, 1, F64, l.peer, MATRIX_AT + below(MATRIX_SIDE * MATRIX_SIDE), 1, F64, MPI_SUM, l.w);
        MPI_Win_flush_all(l.w));
    JOINT_ROW("get64-x256", 200,
        for (int i = 0; i < MANY; i++) MPI_Get(l.inbox + i * LINE, LINE, I64, l.peer, below(LINK_WORDS - LINE), LINE, I64, l.w);
        MPI_Win_flush_local(l.peer, l.w);
        note(l.inbox[MANY * LINE - 1]));
}

static void dependent(struct workload l) {
    int64_t link = 0, step = 0, empty = 0, taken = 1, found;
    int32_t one = 1, count;
    JOINT_ROW("chase", 20000,
        MPI_Get(&link, 1, I64, l.peer, (link + ++step) % LINK_WORDS, 1, I64, l.w);
        MPI_Win_flush(l.peer, l.w);
        note(link));
    JOINT_ROW("insert", 20000,
        MPI_Compare_and_swap(&taken, &empty, &found, I64, l.peer, SLOTS_AT + ++step * 0x9e377 % SLOT_WORDS, l.w);
        MPI_Win_flush(l.peer, l.w);
        note(found));
    JOINT_ROW("count32", 20000,
        MPI_Fetch_and_op(&one, &count, MPI_INT32_T, l.peer, COUNTERS_AT + below(COUNTER_WORDS), MPI_SUM, l.w);
        MPI_Win_flush(l.peer, l.w);
        note(count));
}

static MPI_Datatype tile_type(int stride) {
    MPI_Datatype t;
    MPI_Type_vector(TILE_SIDE, TILE_SIDE, stride, F64, &t);
    MPI_Type_commit(&t);
    return t;
}

static int corner(void) {
    int top = below(MATRIX_SIDE - TILE_SIDE);
    return MATRIX_AT + top * MATRIX_SIDE + below(MATRIX_SIDE - TILE_SIDE);
}

static void blocks(struct workload l) {
    enum { PAGE = 512, PAGES = 16, LISTED = 4096 };
    MPI_Request requests[PAGES];
    MPI_Status statuses[PAGES];
    JOINT_ROW("rget4K-x16", 500,
        for (int i = 0; i < PAGES; i++)
            MPI_Rget(l.inbox + i * PAGE, PAGE, I64, l.peer, below(LINK_WORDS - PAGE), PAGE, I64, l.w, requests + i);
        MPI_Waitall(PAGES, requests, statuses);
        note(l.inbox[PAGES * PAGE - 1]));

    static double tile[TILE];
    MPI_Datatype strided = tile_type(MATRIX_SIDE), indexed;
    JOINT_ROW("tile-acc", 500,
        MPI_Accumulate(l.ones, TILE, F64, l.peer, corner(), 1, strided, MPI_SUM, l.w);
        MPI_Win_flush(l.peer, l.w));
    JOINT_ROW("tile-get", 500,
        MPI_Get(tile, TILE, F64, l.peer, corner(), 1, strided, l.w);
        MPI_Win_flush(l.peer, l.w);
        note(tile[TILE - 1]));

    int list[LISTED];
    for (int i = 0; i < LISTED; i++) list[i] = i * (LINK_WORDS / LISTED) + below(LINK_WORDS / LISTED);
    MPI_Type_create_indexed_block(LISTED, 1, list, I64, &indexed);
    MPI_Type_commit(&indexed);
    JOINT_ROW("get-indexed", 50,
        MPI_Get(l.inbox, LISTED, I64, l.peer, 0, 1, indexed, l.w);
        MPI_Win_flush(l.peer, l.w);
        note(l.inbox[LISTED - 1]));

    JOINT_ROW("get16M", 4,
        MPI_Get(l.inbox, BULK_WORDS, I64, l.peer, 0, BULK_WORDS, I64, l.w);
        MPI_Win_flush(l.peer, l.w);
        note(l.inbox[BULK_WORDS - 1]));
    JOINT_ROW("put16M", 4,
        MPI_Put(l.ones, BULK_WORDS, F64, l.peer, MATRIX_AT, BULK_WORDS, F64, l.w);
        MPI_Win_flush(l.peer, l.w));
}

static void compute(double ns) {
    double began = nanoseconds(CLOCK_MONOTONIC);
    while (nanoseconds(CLOCK_MONOTONIC) - began < ns) {}
}

static void busy_target(struct workload l) {
    int64_t one = 1, found;
#define BUSY_ROW(name, call) \
    BATCHED(name, rank == 0, 200, compute(rank == 0 ? 1e6 : 1e7), , call; MPI_Win_flush(1, l.w); note(found))
    BUSY_ROW("busy-get", MPI_Get(&found, 1, I64, 1, below(LINK_WORDS), 1, I64, l.w));
    BUSY_ROW("busy-fop", MPI_Fetch_and_op(&one, &found, I64, 1, SLOTS_AT, MPI_SUM, l.w));
}

static void epochs(struct workload l, const char *flavor) {
    enum { EDGE = 256, FACE = 8192 };
    int64_t turns, one = 1;
    JOINT_ROW("lock-turns", 5000,
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, l.w);
        MPI_Get(&turns, 1, I64, 0, SLOTS_AT, 1, I64, l.w);
        MPI_Win_flush(0, l.w);
        turns++;
        MPI_Put(&turns, 1, I64, 0, SLOTS_AT, 1, I64, l.w);
        MPI_Win_unlock(0, l.w));

    MPI_Group both, neighbor;
    MPI_Win_get_group(l.w, &both);
    MPI_Group_incl(both, 1, &l.peer, &neighbor);
    JOINT_ROW("halo-pscw", 5000,
        MPI_Win_post(neighbor, 0, l.w);
        MPI_Win_start(neighbor, 0, l.w);
        MPI_Put(l.ones, EDGE, F64, l.peer, MATRIX_AT, EDGE, F64, l.w);
        MPI_Put(l.ones, EDGE, F64, l.peer, MATRIX_AT + MATRIX_SIDE, EDGE, F64, l.w);
        MPI_Win_complete(l.w);
        MPI_Win_wait(l.w);
        note(l.part[MATRIX_AT + EDGE - 1]));

    int half = 0;
    MPI_Win_fence(0, l.w);
    JOINT_ROW("halo-fence", 2000,
        half ^= 1;
        MPI_Put(l.ones, FACE, F64, l.peer, MATRIX_AT + half * FACE, FACE, F64, l.w);
        MPI_Win_fence(0, l.w));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, l.w);

    JOINT_ROW("window-cycle", 100,
        MPI_Win brief;
        int64_t *part = open_over(flavor, l.inbox, FACE, &brief);
        MPI_Win_fence(0, brief);
        MPI_Put(&one, 1, I64, l.peer, 0, 1, I64, brief);
        MPI_Win_fence(0, brief);
        note(part[0]);
        MPI_Win_free(&brief));
}

static void work(const char *flavor) {
    struct workload l = {.peer = 1 - rank, .inbox = calloc(BULK_WORDS, 8), .ones = ones(8 * BULK_WORDS)};
    l.part = open_words(flavor, WORK_WORDS, &l.w);
    weyl = rank;
    for (int i = 0; i < LINK_WORDS; i++) l.part[i] = below(LINK_WORDS);

    MPI_Win_lock_all(0, l.w);
    scattered(l);
    dependent(l);
    blocks(l);
    busy_target(l);
    MPI_Win_unlock_all(l.w);
    epochs(l, flavor);

    for (int i = 0; i < WORK_WORDS; i++) note(l.part[i]);
    MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, U64, MPI_SUM, WORLD);
    report("work", checksum >> 16, "checksum");
    MPI_Win_free(&l.w);
}
