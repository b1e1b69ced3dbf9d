package backend

import (
	"github.com/oriel-rma/oriel/backend/internal/cma"
	"github.com/oriel-rma/oriel/backend/internal/shm"
)

// offerMemory tells the node where this rank's part lies in its process. That is of use only if peers reach it on Copy.
func (r *region) offerMemory(location shm.Location) {
	if !r.rt.host.Private && len(r.team.controlBlocks) > 1 && len(r.mem) > 0 && (!location.Valid() || r.rt.forced == Copy) {
		r.team.ownAddress().Offer(r.mem)
	}
}

func (r *region) withdrawMemory() {
	if !r.stillReached {
		r.team.ownAddress().Withdraw()
	}
}

func (t *Team) ownAddress() *cma.Address { return &t.controlBlock(t.rank).address }

// crossMemory is the way to rank's part that needs no help from that rank, or nil if there is none.
func (r *region) crossMemory(rank int, location shm.Location) *cma.Memory {
	block, rt := r.team.controlBlock(rank), r.rt
	if block == nil || !block.address.Offered() {
		return nil
	}
	owner := r.team.members.At(rank)
	guards := rt.host.Guards(location, int(rt.places[owner].index))
	return &cma.Memory{Address: &block.address, Atomics: &rt.atomics, Guards: guards, Owner: rt.door(owner)}
}
