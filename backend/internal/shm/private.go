package shm

import "errors"

// NewPrivateSpace returns a space of Go memory, for ranks in one process. The
// race detector sees it, and the collector frees it.
func NewPrivateSpace() *Space { return newSpace(goMemory{}) }

type goMemory struct{}

func (goMemory) create(id ChunkID) ([]byte, error) {
	// The runtime dies if the system refuses it memory, so ask first.
	if err := probeAddressSpace(id.Size); err != nil {
		return nil, err
	}
	return make([]byte, id.Size), nil
}

func (goMemory) open(ChunkID) ([]byte, error) { return nil, errors.New("there is no such chunk") }
func (goMemory) release(_ int, pages []byte)  { dropPages(pages) }
func (goMemory) close([]chunk)                {}
