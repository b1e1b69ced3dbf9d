// The kernels of kernel_test.go and bench_test.go.
using namespace oriel;

// Of templates, only the one that a test names is compiled.
#define KERNEL template <int = 0> __global__ void

__device__ int next_pe() { return (my_pe() + 1) % n_pes(); }
__device__ int thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL queries(int* out) {
  team reversed = team_split_strided(team_world(), n_pes() - 1, -1, n_pes());
  team even = team_split_strided(team_world(), 0, 2, (n_pes() + 1) / 2);
  team last_here = team_split_strided(team_shared(), team_n_pes(team_shared()) - 1, 5, 1);
  int answers[] = {
      my_pe(), n_pes(), team_my_pe(reversed), team_my_pe(even), team_n_pes(even), team_translate_pe(reversed, 0, team_world()),
      team_my_pe(team_shared()), team_n_pes(team_shared()), team_translate_pe(last_here, 0, team_world()),
      team_n_pes(team_split_strided(team_world(), 1, 1, n_pes())), team_translate_pe(even, n_pes(), team_world()),
      remote_ptr(out, next_pe()) != nullptr, remote_ptr(out, my_pe()) == out};
  for (int answer : answers) *out++ = answer;
}

// Each block moves its share of the bytes to the next PE, and fetches them back.
KERNEL by_block(char* dest, const char* source, char* back, size_t bytes) {
  size_t share = (bytes + gridDim.x - 1) / gridDim.x, first = min(bytes, share * blockIdx.x), count = min(share, bytes - first);
  put_block(dest + first, source + first, count, next_pe());
  quiet();
  get_block(back + first, dest + first, count, next_pe());
}

// Each thread moves four elements, from its registers and from shared memory.
KERNEL by_thread(int* dest, int* back) {
  extern __shared__ int staged[];
  int i = 4 * thread_in_grid(), first = (my_pe() << 26) + i + 1, two[] = {first, first + 1};
  staged[threadIdx.x] = first + 2;
  put(dest + i, two, 2, next_pe());
  int* remote = remote_ptr(dest, next_pe());
  putmem((remote ? remote : dest) + i + 2, &staged[threadIdx.x], sizeof(int), next_pe());
  p(dest + i + 3, first + 3, next_pe());
  quiet();
  get(back + i, dest + i, 3, next_pe());
  back[i + 3] = g(dest + i + 3, next_pe());
}

// Block b passes its part round the ring, adding 1 on every PE. Stale data would show in the sums.
KERNEL ring(int* inbox, unsigned long long* signals, int part, int laps) {
  int* mine = inbox + blockIdx.x * part;
  for (int lap = 0; lap < laps; lap++) {
    if (threadIdx.x == 0) signal_wait_until(&signals[blockIdx.x], CMP_GE, lap + (my_pe() != 0));
    __syncthreads();
    for (int i = threadIdx.x; i < part; i += blockDim.x) mine[i]++;
    put_signal_block(mine, mine, part, &signals[blockIdx.x], 1, SIGNAL_ADD, next_pe());
  }
}

// Every thread of every PE updates PE 0's elements. All four neighbours in a word are busy at once.
KERNEL atomics(long long* wide, unsigned* bits, unsigned char* bytes, float* single, double* twice, half* halves, bfloat16* brains,
                        long long* drawn) {
  int i = thread_in_grid();
  drawn[i] = atomic_fetch_add(&wide[0], 1, 0);
  if (atomic_compare_swap(&wide[1], 0, 5, 0) == 0) atomic_add(&wide[2], 1, 0);
  atomic_add(&wide[3], atomic_swap(&wide[4], 1, 0), 0);
  atomic_fetch_or(&bits[0], 1U << i % 32, 0);
  atomic_fetch_and(&bits[1], ~(2U << i % 16), 0);
  atomic_fetch_xor(&bits[2], 1U << my_pe(), 0);
  atomic_add(&bytes[i % 4], 1, 0);
  if (i < 4 && atomic_compare_swap(&bytes[4 + i], 0, 9, 0) == 0) atomic_set(&bytes[8 + i], atomic_fetch(&bytes[4 + i], 0), 0);
  atomic_add(single, 0.5f, 0);
  atomic_add(twice, 0.25, 0);
  atomic_add(&halves[i % 2], 1.0f, 0);
  atomic_add(&brains[i % 2], 1.0f, 0);
}

// In each round a PE of the team tells the next the round's number, between two barriers.
KERNEL barriers(int* inbox, int* mistakes, int rounds, int stride) {
  team t = team_split_strided(team_world(), 0, stride, (n_pes() + stride - 1) / stride);
  int to = team_translate_pe(t, (team_my_pe(t) + 1) % team_n_pes(t), team_world());
  for (int round = 1; round <= rounds; round++) {
    if (thread_in_grid() == round % (gridDim.x * blockDim.x)) p(inbox, round, to);
    barrier(t);
    if (*inbox != round) atomicAdd(mistakes, 1);
    barrier(t);
  }
}

// Waits for the host or another host to add to a counter, and then answers.
KERNEL __launch_bounds__(1024) answer(int* started, const float* counter, float due, int* reply) {
  if (threadIdx.x == 0) {
    signal_op(started, 1, SIGNAL_ADD, my_pe());
    float seen = wait_until(counter, CMP_GE, due);
    int verdict = test(counter, CMP_EQ, seen) && !test(counter, CMP_LT, due);
    put_signal(reply, &verdict, 1, reply + 1, 1, SIGNAL_ADD, my_pe());
  }
  __syncthreads();
}

struct point {
  float x;
  int y;
};

template <class Sum>
__global__ void arguments(Sum* out, signed char a, unsigned b, long long c, float d, double e, bool f, half h, point i, const void* null) {
  *out = a + Sum(b) + c + d + e + f + h + i.x + i.y + (null == nullptr);
}

// Has more local memory than CUDA gives a thread by default, and waits for the other PEs' kernels.
KERNEL deep_stack(int* out, int n) {
  int values[2000];
  for (int i = 0; i < 2000; i++) values[i * n % 2000] = i;
  barrier_all();
  *out = values[n];
}

// One thread makes a mistake while the others wait. None may go on to send the signal.
KERNEL mistake(int* symmetric, int which) {
  int local = 0;
  if (thread_in_grid() == blockDim.x + 2) {
    switch (which) {
      case 0: p(&local, 1, next_pe()); break;
      case 1: put(symmetric, symmetric, size_t(1) << 62, next_pe()); break;
      case 2: atomic_add(symmetric, 1, n_pes()); break;
      case 3: signal_op(symmetric, 1, sig_op(2), next_pe()); break;
      case 4: wait_until(symmetric, cmp(6), 0); break;
      default: wait_until(symmetric, CMP_EQ, 42);
    }
  } else if (threadIdx.x == 0 && which < 5) {
    wait_until(symmetric, CMP_EQ, 42);
  }
  __syncthreads();
  if (blockIdx.x == 1 || which < 5) signal_op(symmetric, 1, SIGNAL_ADD, next_pe());
}

KERNEL __launch_bounds__(1024) big_put(char* dest, const char* source, size_t bytes, int pe) {
  size_t share = (bytes / gridDim.x + 511) / 512 * 512, first = min(bytes, share * blockIdx.x);
  put_block(dest + first, source + first, blockIdx.x + 1 == gridDim.x ? bytes - first : min(share, bytes - first), pe);
}

KERNEL ping_pong(unsigned long long* signal, unsigned long long first, unsigned long long last) {
  for (unsigned long long turn = first; turn <= last; turn++) {
    if (my_pe() == 0) signal_op(signal, turn, SIGNAL_SET, 1);
    signal_wait_until(signal, CMP_EQ, turn);
    if (my_pe() == 1) signal_op(signal, turn, SIGNAL_SET, 0);
  }
}
