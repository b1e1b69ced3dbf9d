package shm

import (
	"errors"
	"math"
)

// NewPrivateSpace returns a space of Go memory, for ranks in one process. The
// race detector sees it, and the collector frees it.
func NewPrivateSpace() *Space { return newSpace(goMemory{}) }

type goMemory struct{}

func (goMemory) create(id ChunkID, _ []byte) ([]byte, error) {
	// The runtime dies if the system refuses it memory, so ask first.
	if err := probeAddressSpace(id.Size); err != nil {
		return nil, err
	}
	return make([]byte, id.Size), nil
}

func (goMemory) resident(chunks []chunk) (total int) {
	for _, c := range chunks {
		total += residentBytes(c.mem)
	}
	return total
}

func (goMemory) open(ChunkID, []byte) ([]byte, error) {
	return nil, errors.New("there is no such chunk")
}
func (goMemory) isShared() bool              { return false }
func (goMemory) maxEnd() int                 { return math.MaxInt }
func (goMemory) place([]byte)                {}
func (goMemory) release(_ int, pages []byte) { dropPages(pages) }
func (goMemory) close([]chunk)               {}
