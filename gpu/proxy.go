package gpu

import (
	"runtime"
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/gpu/internal/symmetric"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// A kernel can't wake its host, so the proxy polls: at once for busyPolls rounds after its last operation, and then every idlePoll.
const busyPolls, idlePoll = 20_000, 100 * time.Microsecond

// assist runs beside a kernel until that has ended. It is the proxy for operations on PEs
// that are not mapped. If it can't go on, it ends the kernel's waits and returns the reason.
func (p *PE) assist(ended <-chan struct{}) (err error) {
	rt, s := p.team.Runtime(), p.shared
	for idle := 0; err == nil; idle++ {
		var again <-chan time.Time // never, where there are no slots
		if len(s.slots) > 0 {
			var served bool
			if served, err = p.serveSlots(); served {
				idle = 0
			}
			if again = always; idle > busyPolls {
				again = time.After(idlePoll)
			}
		}
		select {
		case <-ended:
			return err
		case <-rt.Failed():
			err = rt.Err()
		case <-p.closing:
			err = p.check()
		case <-again:
			runtime.Gosched()
		}
	}
	s.report.abort.Store(1)
	return err
}

var always = func() chan time.Time {
	c := make(chan time.Time)
	close(c)
	return c
}()

// serveSlots does the operations that wait in the slots. It issues all before it flushes any, so that puts share a round trip.
func (p *PE) serveSlots() (served bool, err error) {
	var ports [slotCount]symmetric.Port
	var taken [slotCount]bool
	slots := p.shared.slots
	for i := range slots {
		if s := &slots[i]; s.full.Load() != 0 {
			if ports[i], err = p.heap.PortAt(int(s.pe), s.address, s.size); err == nil {
				err = s.issue(&ports[i])
			}
			if taken[i], served = true, true; err != nil {
				return true, err
			}
		}
	}
	for i := range slots {
		if taken[i] {
			if err := ports[i].Flush(); err != nil {
				return true, err
			}
			slots[i].full.Store(0)
		}
	}
	return served, nil
}

// issue checks the slot, which a kernel's stray store could have changed.
func (s *slot) issue(port *symmetric.Port) (err error) {
	if s.size < 1 || s.size > slotBytes || s.element != kernel.Mixed && (!kernel.Supports(s.operation, s.element) || s.size != s.element.Size()) {
		return errs.New(errs.Other, "the kernel has overwritten the memory that it shares with its host")
	}
	data := layout.BytesData(s.data[:s.size])
	switch at := (backend.Span{Shape: data.Shape}); {
	case s.element != kernel.Mixed:
		_, err = port.Update(0, s.operation, s.element, kernel.Load(data.Ptr, s.size), s.compare, data.Ptr)
	case s.operation == kernel.Replace:
		_, err = port.Put(at, data)
	default:
		_, err = port.Get(at, data)
	}
	return err
}
