// The shmem device API, for kernels that gpu.Compile compiles. It includes this file itself.
//
// A symmetric address is one in this PE's copy of an object from gpu.Malloc, or one that
// remote_ptr gave for the same PE. The other side of a transfer may be any memory that the
// thread can reach. Counts are in elements, except where a name has "mem".
//
// A call that fails ends its thread, and so does every later call of the launch, so that no
// peer hears from a kernel that has gone wrong. Launch then returns the first failure.
#pragma once
#include "oriel_transfer.cuh"

namespace oriel {

// ---- PEs and teams

__device__ inline int my_pe() { return detail::state().me; }
__device__ inline int n_pes() { return detail::state().pes; }

// A team is size PEs, from start on and stride apart, of all PEs or of those on this host.
struct team {
  bool on_host;
  int start, stride, size;
};

__device__ inline team team_world() { return {false, 0, 1, n_pes()}; }
__device__ inline team team_shared() { return {true, 0, 1, detail::state().host_pes}; }

// Needs no communication. The team is empty if its PEs are not all in parent, once each.
__device__ inline team team_split_strided(team parent, int start, int stride, int size) {
  long long last = start + (size - 1LL) * stride;
  if (size < 1 || (stride == 0 && size > 1) || start < 0 || start >= parent.size || last < 0 || last >= parent.size) {
    return {false, 0, 1, 0};
  }
  return {parent.on_host, parent.start + start * parent.stride, size == 1 ? 1 : stride * parent.stride, size};
}

__device__ inline int team_n_pes(team t) { return t.size; }

// The number in dest of src's PE pe, or -1 if either team lacks it.
__device__ inline int team_translate_pe(team src, int pe, team dest) {
  if (pe < 0 || pe >= src.size) return -1;
  pe = src.start + pe * src.stride;
  if (src.on_host) pe = detail::state().peers[pe].host_member;
  if (dest.on_host) pe = detail::state().peers[pe].place_on_host;
  int index = (pe - dest.start) / dest.stride;
  return pe >= 0 && index >= 0 && index < dest.size && dest.start + index * dest.stride == pe ? index : -1;
}

__device__ inline int team_my_pe(team t) { return team_translate_pe(team_world(), my_pe(), t); }

// ---- Puts and gets

// pe's copy of what is at a symmetric address, or nullptr if loads and stores don't reach it.
template <class Elem>
__device__ inline Elem* remote_ptr(Elem* symmetric, int pe) {
  return reinterpret_cast<Elem*>(detail::resolve(symmetric, 0, pe).mapped);
}

// On return the source of a put may be reused, and the data of a get is there.
__device__ inline void putmem(void* dest, const void* source, size_t bytes, int pe) {
  detail::put(detail::thread(), dest, source, bytes, pe);
}
__device__ inline void getmem(void* dest, const void* source, size_t bytes, int pe) {
  detail::get(detail::thread(), dest, source, bytes, pe);
}

// Every thread of a block makes a _block call, with the same arguments. It begins and ends with __syncthreads.
__device__ inline void putmem_block(void* dest, const void* source, size_t bytes, int pe) {
  detail::put(detail::block(), dest, source, bytes, pe);
}
__device__ inline void getmem_block(void* dest, const void* source, size_t bytes, int pe) {
  detail::get(detail::block(), dest, source, bytes, pe);
}

template <class Elem>
__device__ inline void put(Elem* dest, const Elem* source, size_t count, int pe) {
  putmem(dest, source, detail::bytes_of<Elem>(count), pe);
}
template <class Elem>
__device__ inline void get(Elem* dest, const Elem* source, size_t count, int pe) {
  getmem(dest, source, detail::bytes_of<Elem>(count), pe);
}
template <class Elem>
__device__ inline void put_block(Elem* dest, const Elem* source, size_t count, int pe) {
  putmem_block(dest, source, detail::bytes_of<Elem>(count), pe);
}
template <class Elem>
__device__ inline void get_block(Elem* dest, const Elem* source, size_t count, int pe) {
  getmem_block(dest, source, detail::bytes_of<Elem>(count), pe);
}

// Puts one element.
template <class Elem>
__device__ inline void p(Elem* dest, detail::same<Elem> value, int pe) {
  if (Elem* mapped = reinterpret_cast<Elem*>(detail::resolve(dest, sizeof(Elem), pe).mapped)) {
    *mapped = value;
  } else {
    put(dest, &value, 1, pe);
  }
}

// Gets one element.
template <class Elem>
__device__ inline Elem g(const Elem* source, int pe) {
  if (const Elem* mapped = reinterpret_cast<const Elem*>(detail::resolve(source, sizeof(Elem), pe).mapped)) return *mapped;
  Elem value;
  get(&value, source, 1, pe);
  return value;
}

// ---- Order

// This thread's earlier operations, and those of a _block call that it took part in, take effect before its later ones.
__device__ inline void fence() { detail::release_fence(); }

// Completes those operations at their targets.
__device__ inline void quiet() { __threadfence_system(); }

// ---- Atomics
//
// They take the integers, float, double, half and bfloat16, and the bitwise ones take integers. They are
// atomic against each other and against the host's atomics and accumulates, and order nothing else.
// On a mapped PE the sum of floats is the GPU's own instruction, which takes subnormal numbers for zero.

template <class Elem>
__device__ inline Elem atomic_fetch(const Elem* source, int pe) {
  return detail::atomic<detail::no_op>(const_cast<Elem*>(source), Elem(), Elem(), pe);
}
template <class Elem>
__device__ inline Elem atomic_swap(Elem* dest, detail::same<Elem> value, int pe) {
  return detail::atomic<detail::replace>(dest, value, value, pe);
}
// Compares bits.
template <class Elem>
__device__ inline Elem atomic_compare_swap(Elem* dest, detail::same<Elem> cond, detail::same<Elem> value, int pe) {
  return detail::atomic<detail::compare_swap>(dest, value, cond, pe);
}
template <class Elem>
__device__ inline Elem atomic_fetch_add(Elem* dest, detail::same<Elem> value, int pe) {
  return detail::atomic<detail::sum>(dest, value, value, pe);
}
template <class Elem>
__device__ inline Elem atomic_fetch_and(Elem* dest, detail::same<Elem> value, int pe) {
  return detail::atomic<detail::band>(dest, value, value, pe);
}
template <class Elem>
__device__ inline Elem atomic_fetch_or(Elem* dest, detail::same<Elem> value, int pe) {
  return detail::atomic<detail::bor>(dest, value, value, pe);
}
template <class Elem>
__device__ inline Elem atomic_fetch_xor(Elem* dest, detail::same<Elem> value, int pe) {
  return detail::atomic<detail::bxor>(dest, value, value, pe);
}
template <class Elem>
__device__ inline void atomic_set(Elem* dest, detail::same<Elem> value, int pe) {
  atomic_swap(dest, value, pe);
}
template <class Elem>
__device__ inline void atomic_add(Elem* dest, detail::same<Elem> value, int pe) {
  atomic_fetch_add(dest, value, pe);
}

// ---- Signals, which are integers of 4 or 8 bytes
//
// Whoever sees a signal in a wait or a test sees what fence would have ordered before it.

enum sig_op { SIGNAL_SET, SIGNAL_ADD };

template <class Word>
__device__ inline void signal_op(Word* sig, detail::same<Word> value, sig_op op, int pe) {
  static_assert(detail::is_integer(detail::kind_of<Word>) && sizeof(Word) >= 4, "a signal is an integer of 4 or 8 bytes");
  fence();
  if (op == SIGNAL_SET) {
    atomic_set(sig, value, pe);
  } else if (op == SIGNAL_ADD) {
    atomic_add(sig, value, pe);
  } else {
    detail::fail(detail::bad_signal_op, pe, sig, op);
  }
}

template <class Elem, class Word>
__device__ inline void put_signal(Elem* dest, const Elem* source, size_t count, Word* sig, detail::same<Word> value, sig_op op, int pe) {
  put(dest, source, count, pe);
  signal_op(sig, value, op, pe);
}

// The block signals once.
template <class Elem, class Word>
__device__ inline void put_signal_block(Elem* dest, const Elem* source, size_t count, Word* sig, detail::same<Word> value, sig_op op, int pe) {
  put_block(dest, source, count, pe);
  if (threadIdx.x == 0) signal_op(sig, value, op, pe);
  __syncthreads();
}

// ---- Waits, on this PE's memory. They take the types that atomics do.

enum cmp { CMP_EQ, CMP_NE, CMP_GT, CMP_GE, CMP_LT, CMP_LE };

namespace detail {
template <class Elem>
__device__ inline bool holds(Elem seen, cmp how, Elem value) {
  switch (how) {
    case CMP_EQ: return seen == value;
    case CMP_NE: return seen != value;
    case CMP_GT: return seen > value;
    case CMP_GE: return seen >= value;
    case CMP_LT: return seen < value;
    case CMP_LE: return seen <= value;
  }
  fail(bad_comparison, -1, nullptr, how);
  return false;
}
}  // namespace detail

// A loop on test has no deadline but the one that the kernel gives it.
template <class Elem>
__device__ inline bool test(const Elem* ivar, cmp how, detail::same<Elem> value) {
  detail::end_if_aborted();
  return detail::holds(detail::load_acquire(ivar), how, value);
}

// Returns the value that ended the wait, and fails after the launch's timeout.
template <class Elem>
__device__ inline Elem wait_until(const Elem* ivar, cmp how, detail::same<Elem> value) {
  Elem seen;
  if (!detail::spin([&] { return detail::holds(seen = detail::load_acquire(ivar), how, value); })) {
    detail::fail(detail::wait_timed_out, -1, ivar, detail::bits_of(seen));
  }
  return seen;
}

template <class Word>
__device__ inline Word signal_wait_until(const Word* sig, cmp how, detail::same<Word> value) {
  return wait_until(sig, how, value);
}

// ---- Barriers

namespace detail {
// A dissemination barrier: after step k a PE has heard, at first or second hand, from 2^k others. Each
// pair of PEs counts its own notices, so teams need no state, and no count is ever reset.
__device__ __noinline__ inline void meet(team t) {
  control& c = *state().control;
  int me = team_my_pe(t);
  if (me < 0) fail(not_in_team, -1, nullptr, 0);
  if (load_acquire(&c.awaited) != 0) fail(barrier_broken, -1, nullptr, 0);
#pragma unroll 1
  for (int distance = 1; distance < t.size; distance *= 2) {
    int from = team_translate_pe(t, (me - distance + t.size) % t.size, team_world());
    store_release(&c.awaited, from + 1U);
    signal_op(&state().peers[my_pe()].notices, 1, SIGNAL_ADD, team_translate_pe(t, (me + distance) % t.size, team_world()));
    peer& other = state().peers[from];
    u64 due = ++other.notices_used;
    if (!spin([&] { return load_acquire(&other.notices) >= due; })) fail(barrier_timed_out, from, nullptr, 0);
  }
  store_release(&c.awaited, 0U);
}
}  // namespace detail

// Every thread of the grid calls it, on every PE of t; the PEs' grids may differ. It completes all their earlier operations.
__device__ inline void barrier(team t) {
  using namespace detail;
  __syncthreads();
  if (threadIdx.x == 0) {
    control& c = *state().control;
    end_if_failed();
    unsigned round = load_acquire(&c.round);
    quiet();
    if (atomicAdd(&c.arrived, 1) == gridDim.x - 1) {  // The last block to arrive speaks for the PE.
      c.arrived = 0;
      quiet();
      meet(t);
      store_release(&c.round, round + 1);
    } else if (!spin([&] { return load_acquire(&c.round) != round; })) {
      fail(barrier_timed_out, int(load_acquire(&c.awaited)) - 1, nullptr, 0);
    }
  }
  __syncthreads();
  end_if_failed();
}

__device__ inline void barrier_all() { barrier(team_world()); }

}  // namespace oriel
