package check

import (
	"bytes"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Poison is every byte of a buffer whose data has yet to come.
const Poison = 0xDB

// chunk is how many bytes are poisoned or compared at a time.
const chunk = 16 << 10

var poison = bytes.Repeat([]byte{Poison}, chunk)

// buffer is memory of the program's that an operation owns. The zero buffer is none.
type buffer struct {
	access
	data     layout.Data
	size     int    // the packed bytes in use
	snapshot []byte // of an origin; a result holds poison
	watched  bool
}

// own makes b the first size packed bytes of data.
func (b *buffer) own(by call, m mode, id uint64, data layout.Data, size int) {
	b.access = access{By: by, Mode: m, Runs: runsOf(addressOf(data), data.Shape, size), id: id}
	b.data, b.size, b.watched = data, size, true
}

func (b *buffer) takeSnapshot() {
	b.snapshot = make([]byte, b.size)
	b.data.Pack(b.snapshot, 0)
}

func (b *buffer) poison() {
	for done := 0; done < b.size; done += chunk {
		b.data.Unpack(poison[:min(chunk, b.size-done)], done)
	}
}

// changed is the packed bytes from the first to the last that differ from what the operation left there.
func (b *buffer) changed() (r run, found bool) {
	if !b.watched {
		return r, false
	}
	scratch := make([]byte, min(chunk, b.size))
	for done := 0; done < b.size; done += chunk {
		now := scratch[:min(chunk, b.size-done)]
		before := poison[:len(now)]
		if b.snapshot != nil {
			before = b.snapshot[done:][:len(now)]
		}
		if packUnseen(b.data, now, done); bytes.Equal(now, before) {
			continue
		}
		for i := range now {
			if now[i] == before[i] {
				continue
			}
			if !found {
				r.Start, found = done+i, true
			}
			r.End = done + i + 1
		}
	}
	return r, found
}

// verify says if the program has changed b, which the current call is about to give back.
func (w *Window) verify(b *buffer, target int) error {
	r, changed := b.changed()
	if !changed {
		return nil
	}
	return errs.New(errs.RMAConflict,
		"bytes %d..%d of the buffer of %v, whose target is rank %d, changed before %v completed it; leave a buffer alone until its operation is complete",
		r.Start, r.End, b.By, target, w.checker.here(w.team))
}

// claim enters an operation's buffers, and says if another operation owns any of their
// bytes. Accumulates may share a result, as they do in programs that ignore it.
func (c *Checker) claim(o *operation) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range o.buffers() {
		if other, both := c.buffers.conflict(&b.access); other != nil {
			start := addressOf(b.data)
			other.contested, b.contested = true, true
			err = errs.New(errs.RMAConflict,
				"%v uses bytes %d..%d of its buffer while %v still owns them, and one of the two writes there; complete the earlier operation first",
				b.By, both.Start-start, both.End-start, other.By)
		}
	}
	if other, _ := c.buffers.overlap(atomicWrite, &o.result.access); other != nil {
		other.shared, o.result.shared = true, true
	}
	for _, b := range o.buffers() {
		c.buffers.add(&b.access)
	}
	return err
}

// release undoes claim, and reports whether another accumulate has shared the result.
func (c *Checker) release(o *operation) (shared bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range o.buffers() {
		c.buffers.remove(&b.access)
	}
	return o.result.shared
}
