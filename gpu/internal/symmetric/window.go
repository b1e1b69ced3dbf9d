package symmetric

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Connect implements backend.DeviceMemory. The members may give any parts of any objects of one heap.
func (o *Object) Connect(t *backend.Team, address uintptr) ([]backend.Port, error) {
	type part struct {
		heap uint64
		place
	}
	h := o.heap
	offset := 0
	if address != 0 { // an empty part has none
		offset = int(address - o.Address())
	}
	parts, err := backend.Exchange(t, part{h.team.ID(), o.place(offset)}, o.Check(h))
	if err != nil {
		return nil, err
	}
	ports := make([]backend.Port, len(parts))
	for rank, member := range t.Members().All() {
		if parts[rank].heap != parts[0].heap {
			return nil, errs.New(errs.Buffer, "the device memory of ranks 0 and %d comes from different calls of gpu.Open; all must be from one", rank)
		}
		ports[rank] = &Port{h, h.peOf[member], parts[rank].place}
	}
	o.windows.Add(1)
	return ports, nil
}

// Disconnect implements backend.DeviceMemory.
func (o *Object) Disconnect() { o.windows.Add(-1) }

func (o *Object) checkUnexposed() error {
	if o.windows.Load() == 0 {
		return nil
	}
	return errs.New(errs.Win, "a window over the object of %d bytes is still in use; free the window first", o.size)
}

// Engine implements backend.DeviceMemory.
func (o *Object) Engine(peer int) backend.Engine { return o.heap.Engine(o.heap.peOf[peer]) }

// CheckOrigin implements backend.DeviceMemory.
func (o *Object) CheckOrigin(other backend.DeviceMemory) error { return other.(*Object).Check(o.heap) }
