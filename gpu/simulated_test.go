package gpu

import (
	"encoding/binary"
	"os"
	"sync"
	"unsafe"

	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/gpu/internal/symmetric"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/mpi"
)

// simulated is a GPU for the tests of all that needs no kernel. Each process has its own. No CPU
// can reach its addresses, so code that touches device memory crashes here as it would on a GPU.
type simulated struct {
	mu     sync.Mutex
	next   uintptr
	memory map[uintptr]*simulatedMemory
	pinned map[*byte]bool
	used   int
}

type simulatedMemory struct {
	bytes []byte
	users int
}

// SimulatedBytes is the size of its memory.
const SimulatedBytes = 256 << 20

const firstAddress = 1 << 56

var theSimulated = &simulated{next: firstAddress, memory: map[uintptr]*simulatedMemory{}, pinned: map[*byte]bool{}}

// OpenSimulated is Open on the simulated GPU.
func OpenSimulated(comm *mpi.Comm) (*PE, error) {
	return open(comm, func(int) (symmetric.Device, error) { return theSimulated, nil })
}

// OpenWithout is Open for a rank that has no GPU.
func OpenWithout(comm *mpi.Comm) (*PE, error) {
	return open(comm, func(int) (symmetric.Device, error) { return nil, errs.New(errs.Unsupported, "this rank has no GPU") })
}

// SimulatedAllocations counts what has not been released or unpinned.
func SimulatedAllocations() int {
	theSimulated.mu.Lock()
	defer theSimulated.mu.Unlock()
	return len(theSimulated.memory) + len(theSimulated.pinned)
}

func (s *simulated) ID() (id cuda.UUID) {
	binary.LittleEndian.PutUint64(id[:], uint64(os.Getpid()))
	return id
}

func (s *simulated) Reaches(other cuda.UUID) bool           { return other == s.ID() }
func (s *simulated) Export(uintptr) (cuda.IPCHandle, error) { return cuda.IPCHandle{}, nil }
func (s *simulated) Import(cuda.IPCHandle) (uintptr, error) {
	panic("no other process is within reach")
}

func (s *simulated) Alloc(size int) (uintptr, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size > SimulatedBytes-s.used {
		return 0, errs.New(errs.NoMem, "the GPU has no room for %d bytes", size)
	}
	address, bytes := s.next, make([]byte, size)
	for filled := copy(bytes, "not zero"); filled < size; {
		filled += copy(bytes[filled:], bytes[:filled])
	}
	s.memory[address], s.next, s.used = &simulatedMemory{bytes, 1}, address+2*uintptr(size), s.used+size
	return address, nil
}

func (s *simulated) Share(address uintptr) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory[address] == nil {
		return errs.New(errs.ProcFailed, "it has been released")
	}
	s.memory[address].users++
	return nil
}

func (s *simulated) Release(address uintptr) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.memory[address]
	if m.users--; m.users == 0 {
		delete(s.memory, address)
		s.used -= len(m.bytes)
	}
	return nil
}

func (s *simulated) Pin(size int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mem := make([]byte, size)
	s.pinned[&mem[0]] = true
	return mem, nil
}

func (s *simulated) Unpin(mem []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pinned, &mem[0])
	return nil
}

// at is device or pinned memory. It panics on device memory that is not allocated.
// The driver takes pinned memory by its address, which checkptr cannot trace to an allocation.
//
//go:nocheckptr
func (s *simulated) at(address uintptr, size int) []byte {
	if address < firstAddress {
		return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
	}
	for base, m := range s.memory {
		if address-base < uintptr(len(m.bytes)) {
			return m.bytes[address-base:][:size]
		}
	}
	panic("an illegal address")
}

func (s *simulated) Copy(to, from uintptr, size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	copy(s.at(to, size), s.at(from, size))
	return nil
}

func (s *simulated) Zero(address uintptr, size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.at(address, size))
	return nil
}

//go:nocheckptr
func (s *simulated) Run(t symmetric.Task) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range unsafe.Slice((*symmetric.Run)(unsafe.Add(nil, t.Runs)), t.Count) {
		target := s.at(t.Segment+uintptr(r.Offset), int(r.Length))
		old := append([]byte(nil), target...)
		if t.Op != kernel.NoOp {
			operand := s.at(t.Operand+uintptr(r.Packed), len(target))
			if t.Op == kernel.CompareSwap {
				kernel.Update(t.Op, t.Kind, unsafe.Pointer(&target[0]), kernel.Load(unsafe.Pointer(&operand[0]), len(operand)), t.Compare)
			} else {
				kernel.Apply(t.Op, t.Kind, target, operand)
			}
		}
		if t.Result != 0 && (t.Kind != kernel.Mixed || t.Op == kernel.NoOp) {
			copy(s.at(t.Result+uintptr(r.Packed), len(old)), old)
		}
	}
	return nil
}
