package backend

import "github.com/oriel-rma/oriel/internal/errs"

// DeviceMemory is an allocation on a GPU, which brings its own ports. A region
// over it synchronises as any other does. Package gpu implements it.
type DeviceMemory interface {
	// Connect is collective. It returns a port on each member's part, given the
	// address of this rank's, and keeps the allocation until Disconnect.
	Connect(t *Team, address uintptr) ([]Port, error)
	Disconnect()
	// Engine says how the ports reach a rank of the job.
	Engine(peer int) Engine
	// CheckOrigin says why the ports can't use another allocation as a buffer, if they can't.
	CheckOrigin(other DeviceMemory) error
}

// ExposeDevice is Expose for size bytes at an address in d.
func (t *Team) ExposeDevice(d DeviceMemory, address uintptr, size, unit int, localErr error) (Region, error) {
	return t.openRegion(&region{device: &devicePart{DeviceMemory: d, address: address, size: size}}, 0, unit, localErr)
}

// devicePart is this rank's part of a region in device memory.
type devicePart struct {
	DeviceMemory
	address uintptr
	size    int
	ports   []Port // by rank, once it is connected
}

// checkOneKindOfMemory gives every rank the same answer, since all have the same parts.
func (r *region) checkOneKindOfMemory() error {
	onDevice := r.parts.first(func(p part) bool { return p.onDevice })
	onHost := r.parts.first(func(p part) bool { return !p.onDevice })
	if onDevice < 0 || onHost < 0 {
		return nil
	}
	return errs.New(errs.Buffer,
		"rank %d gives device memory and rank %d does not; all must give one kind, and an empty part is an empty gpu.Slice of an object",
		onDevice, onHost)
}

// connectDevice takes the ports of a region in device memory.
func (r *region) connectDevice() (err error) {
	if err = r.checkOneKindOfMemory(); err == nil && r.device != nil {
		r.device.ports, err = r.device.Connect(r.team, r.device.address)
		for rank := range r.device.ports {
			r.peer(rank) // a flush is the device's business even where no operation has gone
		}
	}
	return err
}

// Engine says how this rank reaches the heap of a member.
func (t *Team) Engine(rank int) Engine {
	switch {
	case !t.rt.onNode(t.members.At(rank)):
		return t.rt.networkEngine
	case t.rt.forced == Copy && rank != t.rank:
		return Copy
	}
	return Direct
}

// Process numbers this rank's process on its host, and reports whether that holds the whole job, as under mpi.Run.
func (rt *Runtime) Process() (index int, wholeJob bool) {
	if rt.siblings != nil {
		return 0, true
	}
	return rt.index, false
}
