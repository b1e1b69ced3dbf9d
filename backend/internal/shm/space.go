// Package shm is the memory that the ranks of a host can all reach: a Space of
// chunks that they share, and each rank's Heap, which allocates from its own chunks.
package shm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
)

// ChunkID names a chunk to every rank of the host. The zero ChunkID names none.
type ChunkID struct {
	Start, Size int // in the space
	Owner       int // the host's index of the rank that made it
}

// Location names a byte of a chunk.
type Location struct {
	Chunk  ChunkID
	Offset int
}

// Valid reports whether l names a byte.
func (l Location) Valid() bool { return l.Chunk.Size > 0 }

// Usage is how much of a space is taken. It lives in shared memory, and fills whole cache lines.
type Usage struct {
	End       atomic.Int64 // of the last chunk
	Committed atomic.Int64 // bytes that heaps have handed out
	_         [cpu.CacheLine - 16]byte
	accounts  [maxAccounts]account
}

// backing is what a space is made of: a memfd, or Go memory.
type backing interface {
	// isShared reports whether the memory is a file's. Only then can a chunk grow.
	isShared() bool
	// maxEnd is the offset by which all chunks must end.
	maxEnd() int
	// create makes zeroed memory for a new chunk, or more of it for one whose start is already mapped.
	create(id ChunkID, mapped []byte) ([]byte, error)
	// open is create for a chunk that another process made.
	open(id ChunkID, mapped []byte) ([]byte, error)
	// place asks that a chunk's pages be near this process.
	place(mem []byte)
	// resident is how many bytes have pages.
	resident(chunks []chunk) int
	// release zeroes whole pages, which begin at start, and gives them back to the system.
	release(start int, pages []byte)
	close(chunks []chunk)
}

// probeAddressSpace fails if taking size bytes would leave the runtime short under ulimit -v.
func probeAddressSpace(size int) error {
	const runtimeHeadroom = 192 << 20 // Go's own heap grows in steps of 64 MiB
	if !HasAddressSpace(size + runtimeHeadroom) {
		return errors.New("too little address space is left under ulimit -v")
	}
	return nil
}

func tooLongFile(end, limit int) error {
	return fmt.Errorf("this host's ranks share one file, which would have %d bytes; ulimit -f allows %d", end, limit)
}

func refused(size int, cause error) error {
	return errs.New(errs.NoMem, "the system refused %d more bytes of shared memory: %v", size, cause)
}

type chunk struct {
	id  ChunkID
	mem []byte
}

// Space is this process's view of a host's chunks. A chunk is mapped when first
// needed and never unmapped, because users' slices outlive every kind of free.
type Space struct {
	backing backing
	usage   *Usage
	heaps   sync.Map // those of this process, by owner

	mu        sync.Mutex
	byStart   map[int][]byte
	byAddress []chunk
	aliases   []*alias
}

func newSpace(b backing) *Space { return &Space{backing: b, byStart: map[int][]byte{}} }

// SetUsage must come before Grow.
func (s *Space) SetUsage(u *Usage) { s.usage = u }

// granule divides the size of every chunk, and is a multiple of every page size.
const granule = 64 << 10

// RoundChunk is the size of the smallest chunk that holds size bytes.
func RoundChunk(size int) int { return roundUp(size, granule) }

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// Grow makes a zeroed chunk of at least size bytes, which is never freed. It counts
// against the system's limits as a block of owner's heap would, if there is such a heap.
func (s *Space) Grow(size, owner int) (ChunkID, []byte, error) {
	if h, ok := s.heaps.Load(owner); ok {
		return h.(*Heap).takeChunk(RoundChunk(size))
	}
	c, err := s.addChunk(size, owner, false)
	return c.id, c.mem, err
}

// addChunk makes a zeroed chunk of at least size bytes. Offsets cost nothing unless ulimit -f bounds them, so a
// heap's large chunk leaves plenty free behind it, into which it can grow.
func (s *Space) addChunk(size, owner int, isHeaps bool) (heapChunk, error) {
	const growth = 64
	id, maxEnd := ChunkID{Size: RoundChunk(size), Owner: owner}, s.backing.maxEnd()
	room, align := id.Size, granule
	if isHeaps && id.Size >= hugePage {
		if align = hugePage; maxEnd == math.MaxInt && s.backing.isShared() {
			room *= growth
		}
	}
	end := s.usage.End.Load()
	for ; ; end = s.usage.End.Load() {
		if id.Start = roundUp(int(end), align); room > maxEnd-id.Start {
			return heapChunk{}, refused(id.Size, tooLongFile(id.Start+room, maxEnd))
		}
		if s.usage.End.CompareAndSwap(end, int64(id.Start+room)) {
			break
		}
	}
	mem, err := s.Create(id)
	if err != nil {
		s.usage.End.CompareAndSwap(int64(id.Start+room), end)
		return heapChunk{}, err
	}
	return heapChunk{chunk{id, mem}, room}, nil
}

// Create makes the chunk id, which Usage.End must already cover, or makes it longer.
func (s *Space) Create(id ChunkID) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mem, err := s.backing.create(id, s.byStart[id.Start])
	if err != nil {
		return nil, refused(id.Size, err)
	}
	s.add(id, mem)
	return mem, nil
}

// Map returns the size bytes at l.
func (s *Space) Map(l Location, size int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mem, ok := s.byStart[l.Chunk.Start]
	if !ok || l.Chunk.Size > len(mem) {
		var err error
		if mem, err = s.backing.open(l.Chunk, mem); err != nil {
			return nil, errs.New(errs.NoMem, "the system refused to map %d bytes of a peer's memory: %v", l.Chunk.Size, err)
		}
		s.add(l.Chunk, mem)
	}
	if l.Offset < 0 || size < 0 || size > len(mem)-l.Offset {
		return nil, errs.New(errs.Other, "a peer named %d bytes at %d in a chunk of %d", size, l.Offset, len(mem))
	}
	return mem[l.Offset : l.Offset+size : l.Offset+size], nil
}

func (s *Space) add(id ChunkID, mem []byte) {
	s.byStart[id.Start] = mem
	if i, hasGrown := s.search(Address(mem)); hasGrown {
		s.byAddress[i] = chunk{id, mem}
	} else {
		s.byAddress = slices.Insert(s.byAddress, i, chunk{id, mem})
	}
}

// resident is how many bytes of the space have pages.
func (s *Space) resident() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backing.resident(s.byAddress)
}

func (s *Space) search(address int) (int, bool) {
	return slices.BinarySearchFunc(s.byAddress, address, func(c chunk, a int) int { return cmp.Compare(Address(c.mem), a) })
}

// Locate is the location of mem, or the zero Location if it is ordinary memory.
func (s *Space) Locate(mem []byte) Location {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := s.locateInAliases(mem); at.Valid() {
		return at
	}
	i, exact := s.search(Address(mem))
	if !exact {
		i--
	}
	if i < 0 || len(mem) == 0 {
		return Location{}
	}
	c := s.byAddress[i]
	if offset := Address(mem) - Address(c.mem); offset+len(mem) <= len(c.mem) {
		return Location{c.id, offset}
	}
	return Location{}
}

// Close gives up the shared memory. Slices of it stay valid, with unspecified contents.
func (s *Space) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backing.close(s.byAddress)
}
