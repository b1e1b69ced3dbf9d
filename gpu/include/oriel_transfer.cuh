// How an operation reaches a PE: by loads, stores and atomics if its heap is mapped, and otherwise
// through a slot in pinned memory, from which the host carries it. That way is complete on return.
#pragma once
#include "oriel_state.cuh"

namespace oriel {
namespace detail {

// The threads that make a call together.
struct thread {
  __device__ unsigned rank() const { return 0; }
  __device__ unsigned size() const { return 1; }
  __device__ unsigned id() const { return blockIdx.x + threadIdx.x; }
  __device__ void sync() const {}
};

struct block {
  __device__ unsigned rank() const { return threadIdx.x; }
  __device__ unsigned size() const { return blockDim.x; }
  __device__ unsigned id() const { return blockIdx.x; }
  __device__ void sync() const { __syncthreads(); }
};

// A count that overflows stays too large, and is refused with the rest.
template <class Elem>
__device__ inline size_t bytes_of(size_t count) {
  return count > size_t(-1) / sizeof(Elem) ? size_t(-1) : count * sizeof(Elem);
}

struct place {
  char* own;     // It is the address in this PE's copy.
  char* mapped;  // It is the address in the target's copy, or nullptr.
};

__device__ inline char* copy_of(const segment& s, int pe) { return reinterpret_cast<char* const*>(s.base + lock_bytes)[pe]; }

__device__ inline bool within(const char* base, size_t size, const char* address) {
  return address >= base + state().header && address < base + size;
}

// The segment whose copy on pe holds an address from remote_ptr, or -1.
__device__ __noinline__ inline int find_remote(const char* address, int pe) {
#pragma unroll 1
  for (int i = 0; i < state().segments; i++) {
    const char* base = copy_of(state().heap[i], pe);
    if (base && within(base, state().heap[i].size, address)) return i;
  }
  return -1;
}

// Makes all the checks of an operation on bytes at a symmetric address.
__device__ inline place resolve(const void* symmetric, size_t bytes, int pe) {
  const char* address = static_cast<const char*>(symmetric);
  if (unsigned(pe) >= unsigned(state().pes)) fail(no_such_pe, pe, address, 0);
  int i = 0;
  for (int end = state().segments; end - i > 1;) {
    int middle = (i + end) / 2;
    (address < state().heap[middle].base ? end : i) = middle;
  }
  const char* base = state().heap[i].base;
  if (!within(base, state().heap[i].size, address)) {
    if ((i = find_remote(address, pe)) < 0) fail(not_symmetric, pe, address, 0);
    base = copy_of(state().heap[i], pe);
  }
  const segment& s = state().heap[i];
  size_t offset = address - base;
  char* theirs = copy_of(s, pe);
  if (bytes > s.size - offset) fail(past_the_heap, pe, address, bytes);
  end_if_failed();
  return {s.base + offset, theirs ? theirs + offset : nullptr};
}

// Has the host apply an operation to bytes at own, with the operands in source and the result in dest. Either may be nullptr.
// Its copies are the plainest, because the registers that it needs are taken from every kernel that might call it.
template <class Group>
__device__ __noinline__ void through_host(Group g, op operation, kind element, char* own, size_t bytes, const char* source, char* dest,
                                          u64 compare, int pe) {
  slot& s = state().slots[g.id() % slot_count];
  unsigned* lock = &state().control->slot_locks[g.id() % slot_count];
#pragma unroll 1
  for (size_t done = 0; done < bytes; done += slot_bytes) {
    size_t size = min(bytes - done, size_t(slot_bytes));
    if (g.rank() == 0) {
      // The lock's holder has a deadline, and its failure ends this wait, so a long queue is no failure.
      while (!spin([&] { return atomicCAS(lock, 0, 1) == 0; })) {}
      __threadfence();
    }
    g.sync();
    end_if_failed();
    if (source) copy<1>(s.data, source + done, size, g.rank(), g.size());
    g.sync();
    if (g.rank() == 0) {
      end_if_failed();  // Other threads may have ended before they copied.
      s.pe = pe, s.address = reinterpret_cast<u64>(own + done), s.size = size, s.compare = compare, s.operation = operation, s.element = element;
      store_release(&s.full, 1);
      if (!spin([&] { return load_acquire(&s.full) == 0; })) fail(proxy_timed_out, pe, own, 0);
    }
    g.sync();
    end_if_failed();
    if (dest) copy<1>(dest + done, s.data, size, g.rank(), g.size());
    g.sync();
    if (g.rank() == 0) store_release(lock, 0);
  }
}

template <class Group>
__device__ inline void put(Group g, void* dest, const void* source, size_t bytes, int pe) {
  g.sync();
  if (bytes == 0) return;
  place to = resolve(dest, bytes, pe);
  if (to.mapped) {
    copy(to.mapped, source, bytes, g.rank(), g.size());
  } else {
    through_host(g, replace, k_mixed, to.own, bytes, static_cast<const char*>(source), nullptr, 0, pe);
  }
  g.sync();
}

template <class Group>
__device__ inline void get(Group g, void* dest, const void* source, size_t bytes, int pe) {
  g.sync();
  if (bytes == 0) return;
  place from = resolve(source, bytes, pe);
  if (from.mapped) {
    copy(dest, from.mapped, bytes, g.rank(), g.size());
  } else {
    through_host(g, no_op, k_mixed, from.own, bytes, nullptr, static_cast<char*>(dest), 0, pe);
  }
  g.sync();
}

template <op Op, class Elem>
__device__ inline Elem atomic(Elem* symmetric, Elem value, Elem cond, int pe) {
  static_assert(kind_of<Elem> > k_bool, "waits and atomics take numbers");
  place at = resolve(symmetric, sizeof(Elem), pe);
  if (at.mapped) return update<Op>(reinterpret_cast<Elem*>(at.mapped), value, cond);
  Elem word = value;
  through_host(thread(), Op, kind_of<Elem>, at.own, sizeof(Elem), reinterpret_cast<char*>(&word), reinterpret_cast<char*>(&word), bits_of(cond), pe);
  return word;
}

}  // namespace detail
}  // namespace oriel
