// The kernel that does the host's accumulates and atomics, and its puts and gets of derived types.
#include "oriel_state.cuh"

using namespace oriel::detail;

// The twins of symmetric.Run and symmetric.Task.
struct run {
  long long offset;
  unsigned packed, length;
};

struct task {
  char* segment;
  const run* runs;
  size_t count, size;
  const char* operand;
  char* result;
  u64 compare;
  op operation;
  kind element;
};

// An element of any kind.
struct word {
  u64 lo, hi;
};

template <class Value>
__device__ word locate(op o, word a, word b) {
  Value x = from_bits<Value>(a.lo), y = from_bits<Value>(b.lo);
  auto index = [](word w) { return int(sizeof(Value) == 8 ? w.hi : w.lo >> 32); };
  bool second = x < y ? o == max_loc : y < x ? o == min_loc : (x != x) != (y != y) ? y != y : index(b) < index(a);
  return second ? b : a;
}

// Go multiplies in double precision, and here each step is rounded as it is there.
template <class Part>
__device__ word combine_complex(op o, word a, word b) {
  auto parts = [](word w) { return double2{from_bits<Part>(w.lo), from_bits<Part>(sizeof(Part) == 8 ? w.hi : w.lo >> 32)}; };
  double2 x = parts(a), y = parts(b);
  u64 re = bits_of(Part(o == sum ? x.x + y.x : __dmul_rn(x.x, y.x) - __dmul_rn(x.y, y.y)));
  u64 im = bits_of(Part(o == sum ? x.y + y.y : __dmul_rn(x.x, y.y) + __dmul_rn(x.y, y.x)));
  return sizeof(Part) == 8 ? word{re, im} : word{re | im << 32, 0};
}

template <class Elem>
__device__ word combine_number(op o, word a, word b) {
  return o == min_loc || o == max_loc ? locate<Elem>(o, a, b) : word{combine<Elem>(o, a.lo, b.lo), 0};
}

// What an element holds after the task, if it held a.
__device__ __noinline__ word next(op o, kind k, u64 compare, word a, word b) {
  if (o == no_op) return a;
  if (o == replace) return b;
  if (o == compare_swap) return a.lo == compare ? b : a;
  switch (k < k_first_pair ? k : k - k_first_pair + k_int8) {
    case k_int8: return combine_number<signed char>(o, a, b);
    case k_int16: return combine_number<short>(o, a, b);
    case k_int32: return combine_number<int>(o, a, b);
    case k_int64: return combine_number<long long>(o, a, b);
    case k_uint16: return combine_number<unsigned short>(o, a, b);
    case k_uint32: return combine_number<unsigned>(o, a, b);
    case k_uint64: return combine_number<u64>(o, a, b);
    case k_half: return combine_number<oriel::half>(o, a, b);
    case k_bfloat: return combine_number<oriel::bfloat16>(o, a, b);
    case k_float: return combine_number<float>(o, a, b);
    case k_double: return combine_number<double>(o, a, b);
    case k_complex64: return combine_complex<float>(o, a, b);
    case k_complex128: return combine_complex<double>(o, a, b);
    default: return combine_number<unsigned char>(o, a, b);
  }
}

// An element may have any alignment. Volatile accesses skip the cache that a lock would not clear.
__device__ word load(const volatile char* from, unsigned size) {
  word w = {};
  if (size >= 4 && reinterpret_cast<u64>(from) % 4 == 0) {
    for (unsigned i = 0; i < size; i += 4) (i < 8 ? w.lo : w.hi) |= u64(*reinterpret_cast<const volatile unsigned*>(from + i)) << i % 8 * 8;
  } else {
    for (unsigned i = 0; i < size; i++) (i < 8 ? w.lo : w.hi) |= u64(static_cast<unsigned char>(from[i])) << i % 8 * 8;
  }
  return w;
}

__device__ void store(volatile char* to, unsigned size, word w) {
  if (size >= 4 && reinterpret_cast<u64>(to) % 4 == 0) {
    for (unsigned i = 0; i < size; i += 4) *reinterpret_cast<volatile unsigned*>(to + i) = (i < 8 ? w.lo : w.hi) >> i % 8 * 8;
  } else {
    for (unsigned i = 0; i < size; i++) to[i] = (i < 8 ? w.lo : w.hi) >> i % 8 * 8;
  }
}

// Updates an element that is misaligned or has 16 bytes. Every access to such an element comes this way, so
// a lock that goes by its offset makes them atomic. A holder waits for nothing, but its process can die.
__device__ word update_locked(const task& t, size_t offset, unsigned size, word operand, unsigned* timed_out) {
  constexpr u64 timeout_ns = 30'000'000'000;
  unsigned* lock = reinterpret_cast<unsigned*>(t.segment) + offset / size % (lock_bytes / sizeof(unsigned));
  for (u64 start = now_ns(); atomicCAS_system(lock, 0, 1) != 0; __nanosleep(200)) {
    if (now_ns() - start > timeout_ns) {
      *timed_out = 1;
      end_thread();
    }
  }
  release_fence();
  word old = load(t.segment + offset, size);
  if (t.operation != no_op) store(t.segment + offset, size, next(t.operation, t.element, t.compare, old, operand));
  store_release(lock, 0);
  return old;
}

__device__ void update_element(const task& t, size_t offset, size_t packed, unsigned size, unsigned* timed_out) {
  word operand = t.operation == no_op ? word{} : load(t.operand + packed, size), old;
  if (size <= 8 && offset % size == 0) {
    old = {modify(t.segment + offset, size, [&](u64 a) { return next(t.operation, t.element, t.compare, {a, 0}, operand).lo; }), 0};
  } else {
    old = update_locked(t, offset, size, operand, timed_out);
  }
  if (t.result) store(t.result + packed, size, old);
}

// Each run has an equal share of the warps, and at least one. No block waits for another to start, so one multiprocessor is enough.
extern "C" __global__ void run_task(task t, unsigned element_size, unsigned* timed_out) {
  size_t warps = size_t(gridDim.x) * blockDim.x / warpSize, warp = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) / warpSize;
  size_t share = max(warps / t.count, size_t(1)), threads = share * warpSize, rank = warp % share * warpSize + threadIdx.x % warpSize;
  for (size_t i = warp / share; i < t.count; i += warps) {
    run r = t.runs[i];
    if (t.element != k_mixed) {
      for (size_t at = rank * element_size; at < r.length; at += threads * element_size) {
        update_element(t, r.offset + at, r.packed + at, element_size, timed_out);
      }
    } else if (t.operation == replace) {
      copy(t.segment + r.offset, t.operand + r.packed, r.length, rank, threads);
    } else {
      copy(t.result + r.packed, t.segment + r.offset, r.length, rank, threads);
    }
  }
}
