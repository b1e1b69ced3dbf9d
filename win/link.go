package win

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
)

// RegionFor is not part of the API. It gives the window's region to shmembridge.FromWindow,
// which shows the inside of a live communicator: no program outside Oriel can have one.
func (w *Win) RegionFor(holder *comm.Comm) (backend.Region, error) {
	if _, err := holder.Team(); err != nil {
		return nil, err
	}
	if err := w.check(); err != nil {
		return nil, err
	}
	return w.region, nil
}
