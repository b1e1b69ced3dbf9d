/* The whole programs: a part of mpi.c, and the twin of ../ranks/programs.go, updates.go, multiply.go and hashtable.go. */

static int ranks;
static double program_began, communication;

#define COMMUNICATE(...) do {                                  \
    double began = nanoseconds(CLOCK_MONOTONIC);               \
    __VA_ARGS__;                                               \
    communication += nanoseconds(CLOCK_MONOTONIC) - began;     \
} while (0)

static void begin_program(void) {
    BARRIER();
    communication = 0;
    program_began = nanoseconds(CLOCK_MONOTONIC);
}

static void end_program(const char *name) {
    BARRIER();
    double ns[2] = {nanoseconds(CLOCK_MONOTONIC) - program_began, communication};
    MPI_Allreduce(MPI_IN_PLACE, ns, 2, F64, MPI_MAX, WORLD);
    if (rank == 0) printf("%s-total %.3f ns\n%s-communication %.3f ns\n", name, ns[0], name, ns[1]);
}

/* A peer that gets a result wrong goes on, so that it is timed on the other programs too. */
static void verify(const char *name, long wrong) {
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, WORLD);
    if (wrong > 0) report(name, wrong, "wrong");
}

static int scaled_bits(int bits, int least) {
    for (int left = scale; left > 1 && bits > least; left /= 2) bits--;
    return bits;
}

/* Random-access updates */

static uint64_t stream_next(uint64_t x) { return x << 1 ^ (x >> 63) * 7; }

static uint64_t stream_at(long n) {
    if (n == 0) return 1;
    uint64_t root = stream_at(n / 2), square = 0;
    for (int bit = 63; bit >= 0; bit--) square = stream_next(square) ^ (root >> bit & 1) * root;
    return n % 2 ? stream_next(square) : square;
}

static void updates(const char *flavor) {
    enum { LOOK_AHEAD = 1024 };
    int bits = scaled_bits(20, 10);
    long words = 1L << bits, wrong = 0;
    MPI_Win w;
    uint64_t *table = open_words(flavor, words, &w), ahead[LOOK_AHEAD];
    for (long i = 0; i < words; i++) table[i] = rank * words + i;

    MPI_Win_lock_all(0, w);
    begin_program();
    uint64_t x = stream_at(rank * 4 * words);
    for (long left = 4 * words / LOOK_AHEAD; left > 0; left--) {
        for (int i = 0; i < LOOK_AHEAD; i++) ahead[i] = x = stream_next(x);
        COMMUNICATE(
            for (int i = 0; i < LOOK_AHEAD; i++)
                MPI_Accumulate(ahead + i, 1, U64, ahead[i] >> bits & (ranks - 1), ahead[i] & (words - 1), 1, U64, MPI_BXOR, w);
            MPI_Win_flush_local_all(w));
    }
    COMMUNICATE(MPI_Win_flush_all(w));
    end_program("updates");
    MPI_Win_sync(w);

    x = 1;
    for (long left = 4 * words * ranks; left > 0; left--) {
        x = stream_next(x);
        if ((int)(x >> bits & (ranks - 1)) == rank) table[x & (words - 1)] ^= x;
    }
    for (long i = 0; i < words; i++) wrong += table[i] != (uint64_t)(rank * words + i);
    verify("updates", wrong);
    MPI_Win_unlock_all(w);
    MPI_Win_free(&w);
}

/* A tiled matrix multiply */

enum { MATRIX_A, MATRIX_B, MATRIX_C };

static double entry(uint64_t matrix, uint64_t i, uint64_t j) { return mix(matrix << 40 | i << 20 | j) % 8 + 1; }

static void set_product(double *restrict c, const double *restrict a, const double *restrict b) {
    memset(c, 0, TILE * sizeof *c);
    for (int i = 0; i < TILE_SIDE; i++) {
        for (int k = 0; k < TILE_SIDE; k += 4) {
            const double *x = a + i * TILE_SIDE + k, *y = b + k * TILE_SIDE;
            for (int j = 0; j < TILE_SIDE; j++)
                c[i * TILE_SIDE + j] += x[0] * y[j] + x[1] * y[TILE_SIDE + j] + x[2] * y[2 * TILE_SIDE + j] + x[3] * y[3 * TILE_SIDE + j];
        }
    }
}

static int wrong_rows(const double *c, int top, int rows, int n) {
    double v[n], bv[n];
    int wrong = 0;
    for (int j = 0; j < n; j++) v[j] = mix(j) % 1024 + 1;
    for (int k = 0; k < n; k++) {
        bv[k] = 0;
        for (int j = 0; j < n; j++) bv[k] += entry(MATRIX_B, k, j) * v[j];
    }
    for (int i = 0; i < rows; i++) {
        double difference = 0;
        for (int j = 0; j < n; j++) difference += c[i * n + j] * v[j] - entry(MATRIX_A, top + i, j) * bv[j];
        wrong += difference != 0;
    }
    return wrong;
}

static void multiply(const char *flavor) {
    int tiles = 1 << clamp(scaled_bits(7, 3), 3, 4), n = tiles * TILE_SIDE, rows = n / ranks;
    MPI_Win w;
    double *part = open_words(flavor, 3 * rows * n, &w);
    for (int i = 0; i < rows * n; i++) {
        part[MATRIX_A * rows * n + i] = entry(MATRIX_A, rank * rows + i / n, i % n);
        part[MATRIX_B * rows * n + i] = entry(MATRIX_B, rank * rows + i / n, i % n);
    }
#define TILE_HOME(matrix, i, j) i * TILE_SIDE / rows, (matrix * rows + i * TILE_SIDE % rows) * n + j * TILE_SIDE

    MPI_Datatype strided = tile_type(n);
    static _Alignas(64) double a[2][TILE], b[2][TILE], c[2][TILE];
#define PLACE(step) int task = (step) * ranks + rank, i = task / tiles / tiles, j = task / tiles % tiles
#define FETCH(step) do {                                                          \
    PLACE(step), k = task % tiles;                                                \
    MPI_Get(a[(step) % 2], TILE, F64, TILE_HOME(MATRIX_A, i, k), 1, strided, w);  \
    MPI_Get(b[(step) % 2], TILE, F64, TILE_HOME(MATRIX_B, k, j), 1, strided, w);  \
} while (0)
#define DELIVER(step) do {                                                                        \
    PLACE(step);                                                                                  \
    MPI_Accumulate(c[(step) % 2], TILE, F64, TILE_HOME(MATRIX_C, i, j), 1, strided, MPI_SUM, w);  \
} while (0)

    int steps = tiles * tiles * tiles / ranks;
    MPI_Win_lock_all(0, w);
    begin_program();
    COMMUNICATE(FETCH(0));
    for (int step = 0; step < steps; step++) {
        COMMUNICATE(
            MPI_Win_flush_local_all(w);
            if (step > 0) DELIVER(step - 1);
            if (step + 1 < steps) FETCH(step + 1));
        set_product(c[step % 2], a[step % 2], b[step % 2]);
    }
    COMMUNICATE(DELIVER(steps - 1); MPI_Win_flush_all(w));
    end_program("multiply");
    MPI_Win_sync(w);
    verify("multiply", wrong_rows(part + MATRIX_C * rows * n, rank * rows, rows, n));
    MPI_Win_unlock_all(w);
    MPI_Win_free(&w);
}

/* A distributed hash table */

enum { IN_FLIGHT = 64 };

struct probe {
    uint64_t key, slot, found[2], want;
};

struct table {
    MPI_Win w;
    int bits;
    uint64_t mask;
    struct probe probes[IN_FLIGHT], *end;
};

#define EACH_PROBE(p, t) for (struct probe *p = t->probes; p < t->end; p++)
#define SLOT_HOME(t, p) p->slot >> t->bits, 2 * (p->slot & ((1 << t->bits) - 1))

static void begin_probe(struct table *t, int number, uint64_t want) {
    uint64_t key = mix(number + 1);
    *t->end++ = (struct probe){.key = key, .slot = key & t->mask, .want = want};
}

static int ended(const struct probe *p) { return p->found[0] == 0 || p->found[0] == p->key; }

static void advance(struct table *t) {
    struct probe *left = t->probes;
    EACH_PROBE(p, t) {
        if (ended(p)) continue;
        p->slot = (p->slot + 1) & t->mask;
        *left++ = *p;
    }
    t->end = left;
}

static void count_keys(struct table *t) {
    static const uint64_t empty = 0, one = 1;
    for (; t->end > t->probes; advance(t)) {
        COMMUNICATE(
            EACH_PROBE(p, t) MPI_Compare_and_swap(&p->key, &empty, p->found, U64, SLOT_HOME(t, p), t->w);
            MPI_Win_flush_local_all(t->w);
            EACH_PROBE(p, t) if (ended(p)) MPI_Accumulate(&one, 1, U64, SLOT_HOME(t, p) + 1, 1, U64, MPI_SUM, t->w));
    }
}

static int look_up(struct table *t) {
    int wrong = 0;
    for (; t->end > t->probes; advance(t)) {
        COMMUNICATE(
            EACH_PROBE(p, t) MPI_Get(p->found, 2, U64, SLOT_HOME(t, p), 2, U64, t->w);
            MPI_Win_flush_local_all(t->w));
        EACH_PROBE(p, t) wrong += ended(p) && p->found[1] != p->want;
    }
    return wrong;
}

static void hash_table(const char *flavor) {
    int bits = scaled_bits(20, 8), run = (1 << bits) / 2, distinct = (ranks + 1) * run / 2, wrong = 0;
    struct table t = {.bits = bits, .mask = ((uint64_t)ranks << bits) - 1};
    uint64_t *slots = open_words(flavor, 2 << bits, &t.w);
    t.end = t.probes;
    weyl = rank;

    MPI_Win_lock_all(0, t.w);
    begin_program();
    for (int first = rank * run / 2; first < rank * run / 2 + run; first += IN_FLIGHT) {
        for (int i = 0; i < IN_FLIGHT; i++) begin_probe(&t, first + i, 0);
        count_keys(&t);
    }
    COMMUNICATE(MPI_Win_flush_all(t.w); BARRIER());
    for (int left = run / IN_FLIGHT; left > 0; left--) {
        for (int i = 0; i < IN_FLIGHT; i++) {
            int number = below(2 * distinct), want = 0;
            for (int other = 0; other < ranks; other++) want += other * run / 2 <= number && number < other * run / 2 + run;
            begin_probe(&t, number, want);
        }
        wrong += look_up(&t);
    }
    end_program("hash");
    MPI_Win_sync(t.w);

    int64_t totals[2] = {0, 0}; /* keys and counts */
    for (int i = 0; i < 2 << bits; i += 2) {
        totals[0] += slots[i] != 0;
        totals[1] += slots[i + 1];
    }
    MPI_Allreduce(MPI_IN_PLACE, totals, 2, I64, MPI_SUM, WORLD);
    verify("hash", wrong + (totals[0] != distinct || totals[1] != ranks * run));
    MPI_Win_unlock_all(t.w);
    MPI_Win_free(&t.w);
}

static void programs(const char *flavor) {
    MPI_Comm_size(WORLD, &ranks);
    updates(flavor);
    multiply(flavor);
    hash_table(flavor);
}
