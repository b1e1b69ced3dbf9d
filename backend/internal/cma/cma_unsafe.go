// Package cma reaches the ordinary memory of another process on this host with no help from that process, by
// Linux's cross-memory attach: process_vm_readv and process_vm_writev. A call takes a microsecond
// or two, which is several round trips through a ring, but it copies only once and it needs no P at the target.
package cma

import (
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Address is where a process has some memory. It lies in shared memory, and the zero Address is nowhere.
type Address struct {
	pid  int
	base uintptr
	// A pid means another process in another PID namespace. So a peer first checks that it finds token at tokenAt.
	tokenAt uintptr
	token   uint64
	polled  atomic.Bool
}

var token = rand.Uint64() //nolint:gosec // It tells processes apart, and protects no secret.

// offered keeps alive the memory that a peer may write. A write to memory that Go had collected could hit anything.
var offered sync.Map

type offer struct {
	at   *Address
	base uintptr
}

// Offer makes a tell peers where mem is, which is not empty. A build with the race detector
// keeps its memory to itself, because the detector can't see what the kernel copies.
func (a *Address) Offer(mem []byte) {
	if race.Enabled {
		return
	}
	allowSiblings()
	a.pid, a.base, a.tokenAt, a.token = os.Getpid(), uintptr(unsafe.Pointer(&mem[0])), uintptr(unsafe.Pointer(&token)), token
	offered.Store(offer{a, a.base}, mem)
}

// Withdraw follows Offer once no peer can still use the memory. If that is not known, the memory stays for as long as the process.
func (a *Address) Withdraw() { offered.Delete(offer{a, a.base}) }

// Offered reports whether there is memory at a.
func (a *Address) Offered() bool { return a.pid != 0 }

// SetPolled says that the owner polls the memory without its guard, as a shmem wait does. Peers
// then leave atomics that write to the owner, because the kernel may copy an element byte by byte.
func (a *Address) SetPolled() { a.polled.Store(true) }

// Memory is a peer's part of a region. A method that reports false leaves the operation to the peer's runtime.
type Memory struct {
	*Address
	Atomics *memory.AtomicContext
	Guards  memory.Guards
	Owner   *wait.Door

	state atomic.Uint32
}

// The states of a Memory.
const (
	untried uint32 = iota
	reachable
	refused
)

const (
	// maxRuns is the most pieces that the kernel takes in one call.
	maxRuns = 1024
	// maxAccumulate bounds how long the guard is held.
	maxAccumulate = 64 << 10
)

// Refused reports whether the system is known not to allow access, as Yama and seccomp may not.
func (m *Memory) Refused() bool { return m.state.Load() == refused }

// Usable reports whether the system allows access.
func (m *Memory) Usable() bool {
	if m.state.Load() == untried {
		m.state.CompareAndSwap(untried, m.try())
	}
	return !m.Refused()
}

func (m *Memory) try() uint32 {
	var found uint64
	local, remote := []localRun{{(*byte)(unsafe.Pointer(&found)), 8}}, []remoteRun{{m.tokenAt, 8}}
	if move(m.pid, local, remote, 8, false) != nil || found != m.token {
		return refused
	}
	return reachable
}

// These are struct iovec, in this process and in the peer.
type (
	localRun struct {
		base *byte
		size int
	}
	remoteRun struct {
		base uintptr
		size int
	}
)

type scratch struct {
	local            [maxRuns]localRun
	remote           [maxRuns]remoteRun
	earlier, operand [maxAccumulate]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Get is engine.Port's, and is complete on return.
func (m *Memory) Get(at engine.Span, dst layout.Data) bool {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	return m.copy(s, at, dst, at.Bytes(), false)
}

// Put is engine.Port's, and is complete on return.
func (m *Memory) Put(at engine.Span, src layout.Data) bool {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	return m.copy(s, at, src, src.Bytes(), true)
}

// Accumulate is engine.Port's, and is complete on return.
func (m *Memory) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) bool {
	return m.modify(at, op, func(earlier, room []byte) int {
		if result.Count != 0 {
			result.Unpack(earlier, 0)
		}
		if src.Count == 0 {
			return 0
		}
		operand := room[:src.Bytes()]
		src.Pack(operand, 0)
		kernel.Apply(op, at.Type.Kind(), earlier[:len(operand)], operand)
		return len(operand)
	})
}

// Update is engine.Port's, and is complete on return.
func (m *Memory) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) bool {
	return m.modify(engine.Element(offset, k), op, func(earlier, _ []byte) int {
		element := unsafe.Pointer(&earlier[0])
		old := kernel.Update(op, k, element, operand, compare)
		if result != nil {
			kernel.Store(result, k.Size(), old)
		}
		if kernel.Load(element, k.Size()) == old {
			return 0
		}
		return k.Size()
	})
}

// modify reads at, and writes back as many bytes as change returns. The kernel's copy is not atomic, so even a read locks the guard.
func (m *Memory) modify(at engine.Span, op kernel.Op, change func(earlier, room []byte) int) bool {
	size := at.Bytes()
	if size > maxAccumulate || op != kernel.NoOp && m.polled.Load() || m.Guards.Lock(m.Atomics.Waiter) != nil {
		return false
	}
	defer m.Guards.Unlock()
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	earlier := layout.BytesData(s.earlier[:size])
	if !m.copy(s, at, earlier, size, false) {
		return false
	}
	changed := change(s.earlier[:size], s.operand[:])
	return changed == 0 || op == kernel.NoOp || m.copy(s, at, earlier, changed, true)
}

// copy moves the first size packed bytes between at and data.
func (m *Memory) copy(s *scratch, at engine.Span, data layout.Data, size int, writes bool) bool {
	locals, remotes := 0, 0
	data.Runs(0, size, func(offset, length int) bool {
		if locals < maxRuns {
			s.local[locals] = localRun{(*byte)(unsafe.Add(data.Ptr, offset)), length}
		}
		locals++
		return locals <= maxRuns
	})
	defer clear(s.local[:min(locals, maxRuns)])
	at.Runs(0, size, func(offset, length int) bool {
		if remotes < maxRuns {
			s.remote[remotes] = remoteRun{m.base + uintptr(at.Offset+offset), length}
		}
		remotes++
		return remotes <= maxRuns
	})
	// In a failed job the owner may have gone, and its pid may soon be another's.
	if locals > maxRuns || remotes > maxRuns || m.Atomics.Waiter.Job.Err() != nil {
		return false
	}
	if move(m.pid, s.local[:locals], s.remote[:remotes], size, writes) != nil {
		m.state.Store(refused)
		return false
	}
	if cpu.Fence(); writes {
		m.Owner.WakeWatchers()
	}
	return true
}
