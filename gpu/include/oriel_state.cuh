// What a kernel shares with its host, and how it waits and fails. Each struct has its twin in abi.go.
#pragma once
#include "oriel_element.cuh"

namespace oriel {
namespace detail {

constexpr int max_segments = 256, lock_bytes = 1024, slot_count = 32, slot_bytes = 32 << 10;

enum reason {
  no_failure, not_symmetric, past_the_heap, no_such_pe, bad_signal_op, bad_comparison, not_in_team,
  wait_timed_out, barrier_timed_out, barrier_broken, proxy_timed_out, aborted
};

// In pinned memory. The first thread to fail fills it, and the host sets abort.
struct report {
  int reason, block, thread, pe;
  u64 address, value;
  unsigned abort;
};

// In pinned memory: an operation for the host to carry to a PE that is not mapped.
struct slot {
  unsigned full;  // The kernel sets it, and the host clears it when the operation is complete.
  int pe;
  u64 address, size, compare;
  op operation;
  kind element;  // It is k_mixed for a put or a get.
  alignas(16) char data[slot_bytes];
};

// In device memory. The host clears all but awaited after a launch that has failed.
struct control {
  unsigned failed;
  unsigned arrived, round;  // They count the blocks in this barrier, and the barriers so far.
  unsigned slot_locks[slot_count];
  unsigned awaited;  // It is 1 more than the PE that a barrier waits for. A barrier that is given up leaves it set.
};

// In symmetric memory, one for each PE.
struct peer {
  u64 notices, notices_used;  // They count that PE's barrier notices to this one.
  int place_on_host;          // It is the PE's number in team_shared, or -1.
  int host_member;            // In entry i, it is the PE whose number in team_shared is i.
};

struct segment {
  char* base;
  size_t size;
};

// In constant memory.
struct launch_state {
  int me, pes, host_pes, segments;
  u64 timeout_ns;
  size_t header;  // A segment starts with so many bytes: its locks, and then the address of each PE's copy.
  detail::control* control;
  peer* peers;
  detail::report* report;
  slot* slots;
  segment heap[max_segments];  // It is sorted by address.
};

// Tells the host the size and kind of each parameter of a kernel, or of what it points to.
template <class Param> constexpr unsigned describe = sizeof(Param) << 16 | kind_of<Param>;
template <class Elem> constexpr unsigned describe<Elem*> = sizeof(Elem*) << 16 | 1 << 8 | kind_of<Elem>;
template <class Kernel> struct signature;
template <class... Params>
struct signature<void(Params...)> {
  unsigned parameters[sizeof...(Params) + 1] = {describe<Params>..., 0};
};

}  // namespace detail
}  // namespace oriel

extern "C" {
__constant__ oriel::detail::launch_state oriel_state;
}

namespace oriel {
namespace detail {

__device__ inline const launch_state& state() { return oriel_state; }

// A trap would break the context, which other ranks may share. A thread that has exited holds up no __syncthreads.
__device__ inline void end_thread() { asm volatile("exit;" : : : "memory"); }

__device__ __noinline__ inline void record(reason why, int pe, const void* address, u64 value) {
  if (atomicExch(&state().control->failed, 1) == 0) {
    report& r = *state().report;
    r.reason = why, r.block = blockIdx.x, r.thread = threadIdx.x, r.pe = pe, r.address = reinterpret_cast<u64>(address), r.value = value;
  }
  __threadfence();
}

__device__ inline void fail(reason why, int pe, const void* address, u64 value) {
  record(why, pe, address, value);
  end_thread();
}

__device__ inline void end_if_failed() {
  if (*static_cast<volatile unsigned*>(&state().control->failed)) end_thread();
}

// Reads host memory, so it is slow.
__device__ inline void end_if_aborted() {
  if (*static_cast<volatile unsigned*>(&state().report->abort)) fail(aborted, -1, nullptr, 0);
  end_if_failed();
}

// Every wait is this loop. It returns true once done does, or false after the timeout.
template <class Done>
__device__ inline bool spin(Done done) {
  constexpr unsigned polls_per_check = 256;
  u64 start = 0;
#pragma unroll 1
  for (unsigned polls = 1; !done(); polls++) {
    if (polls % polls_per_check != 0) continue;
    end_if_aborted();
    u64 now = now_ns();
    if (start == 0) start = now;
    if (now - start > state().timeout_ns) return done();  // The GPU may have been another process's meanwhile.
  }
  return true;
}

}  // namespace detail
}  // namespace oriel
