package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Shortcut does the commonest operations in the caller's own code, where a call
// through a port would cost as much as they do. It knows the one piece of mapped
// memory that its port used last. What it declines goes to the port.
type Shortcut struct {
	memory.Mapping
	flushIsFence atomic.Bool
	atomics      *memory.AtomicContext
	owner        *wait.Door
}

var (
	declinesAll = newDecliner()
)

func newDecliner() *Shortcut {
	s := new(Shortcut)
	s.Forget()
	return s
}

// ShortcutOf is that of any port. It declines everything unless the port is of this engine.
func ShortcutOf(p engine.Port) *Shortcut {
	if race.Enabled { // the detector has to be told of the order
		return declinesAll
	}
	switch p := p.(type) {
	case *Port:
		return &p.shortcut
	case *Dynamic:
		return &p.port.shortcut
	}
	return declinesAll
}

// Flush reports whether it has done all that the port's Flush would.
func (s *Shortcut) Flush() bool {
	if !s.flushIsFence.Load() {
		return false
	}
	cpu.Fence()
	return !s.owner.Watched()
}

// Fetch is the port's, for the commonest atomics: sums, swaps and reads of 64-bit
// integers, when nothing is in their way. It changes nothing unless it reports true.
//
//go:nocheckptr
func (s *Shortcut) Fetch(offset int, op kernel.Op, k kernel.Kind, operand, compare uint64) (old uint64, ok bool) {
	a := s.Holding(offset, 8)
	if a == nil || k != kernel.Int64 && k != kernel.Uint64 {
		return 0, false
	}
	word, guard := (*atomic.Uint64)(a.Pointer(offset)), a.Guards[0]
	if uintptr(unsafe.Pointer(word))%8 != 0 {
		return 0, false
	}
	adds := op == kernel.Sum && operand != 0
	if !adds {
		if old, ok = guard.TryRead(word); !ok || op != kernel.NoOp && op != kernel.CompareSwap {
			return 0, false
		}
		if op == kernel.NoOp || old != compare {
			return old, s.atomics.Waiter.Tick() == nil
		}
	}
	busy := guard.TryEnter(s.atomics.Slot)
	if busy == nil {
		return 0, false
	}
	if adds {
		old, ok = word.Add(operand)-operand, true
	} else {
		ok = word.CompareAndSwap(compare, operand)
	}
	cpu.StoreRelease(busy, 0)
	s.owner.WakeWatchers()
	return old, ok
}
