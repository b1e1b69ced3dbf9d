package wire

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/shm"
)

// RegisteredRegion is this rank's part of a region, as the endpoint serves it to peers.
type RegisteredRegion struct {
	Table *memory.Table
	Space *shm.Space
	Lock  *rwlock.Lock
	Group *grouplock.Lock
	// WakeLockers wakes those on this host who wait for Lock.
	WakeLockers func()
	// WantedID, unless it is 0, is the id to take if that is free.
	WantedID uint32

	holders map[*conn]grant // of leases on Lock
	groupState
}

// registry finds a region by its id. Ids are not reused soon, so a late frame finds no region and not a wrong one.
type registry struct {
	byID   map[uint32]*RegisteredRegion
	nextID uint32
	// A map's lookup would be a twentieth of a round trip, so the last one is remembered.
	lastID uint32
	last   *RegisteredRegion
}

// Register serves r under the id returned.
func (e *Endpoint) Register(r *RegisteredRegion) (id uint32) {
	e.lock()
	defer e.unlock()
	s := &e.regions
	r.holders = map[*conn]grant{}
	for s.nextID = cmp.Or(r.WantedID, s.nextID+1); s.nextID == 0 || s.byID[s.nextID] != nil; {
		s.nextID++
	}
	s.byID[s.nextID], s.lastID, s.last = r, 0, nil
	return s.nextID
}

// Unregister undoes Register.
func (e *Endpoint) Unregister(id uint32) {
	e.lock()
	defer e.unlock()
	e.forgetLocks(e.regions.find(id))
	delete(e.regions.byID, id)
	e.regions.lastID, e.regions.last = 0, nil
}

// Registered is the region with that id, or nil.
func (e *Endpoint) Registered(id uint32) *RegisteredRegion {
	e.lock()
	defer e.unlock()
	return e.regions.find(id)
}

func (s *registry) find(id uint32) *RegisteredRegion {
	if id != s.lastID {
		s.lastID, s.last = id, s.byID[id]
	}
	return s.last
}
