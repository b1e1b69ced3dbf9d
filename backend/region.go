package backend

import (
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Part is one rank's share of a region.
type Part struct {
	Size int // in bytes
	Unit int // of displacements
}

// Region is memory on each rank of a team that the others may reach, with a lock
// on each rank and the means to synchronise. A window is a region and the rules
// of its epochs; the caller keeps those, and checks all arguments.
type Region interface {
	// Team is the region's own.
	Team() *Team
	Part(rank int) Part
	Target(rank int) Target
	Engine(rank int) Engine
	// Memory is rank's part, or nil where loads and stores don't reach it.
	Memory(rank int) ([]byte, error)
	// Block is all parts of a contiguous shared region, or else nil.
	Block() []byte

	// Declare is collective, and tells an observer what the elements of this rank's part are, or Mixed. It may be left out.
	Declare(elements kernel.Kind) error

	// Attach and Detach change this rank's part of a dynamic region.
	Attach(mem []byte) error
	Detach(mem []byte) error

	// Sync orders this rank's loads and stores against those of others.
	Sync() error

	epoch.Protocol
	Interruptible
}
