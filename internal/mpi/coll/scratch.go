package coll

import (
	"weak"

	"github.com/oriel-rma/oriel/internal/layout"
)

// keptScratch is the most that a communicator holds on to between calls. The
// garbage collector may take a larger block, and until it does that is reused too.
const keptScratch = 1 << 20

// scratch hands out memory that lasts until the end of a call.
type scratch struct {
	block *[]byte
	large weak.Pointer[[]byte]
	used  int
}

func (s *scratch) take(n int) []byte {
	if n == 0 {
		return nil
	}
	const align = 64
	start := s.used
	s.used += (n + align - 1) &^ (align - 1)
	if s.block == nil || len(*s.block) < s.used {
		s.grow()
	}
	return (*s.block)[start:][:n:n]
}

// grow leaves room for what the call has taken so far, so that the next such call needs just one block.
func (s *scratch) grow() {
	if s.block = s.large.Value(); s.block != nil && len(*s.block) >= s.used {
		return
	}
	s.block = new(make([]byte, s.used))
	if s.used > keptScratch {
		s.large = weak.Make(s.block)
	}
}

func (s *scratch) reset() {
	if s.used = 0; s.block != nil && len(*s.block) > keptScratch {
		s.block = nil
	}
}

// Value is memory for one value of size bytes, which would otherwise escape to the heap on each call.
func (g *Group) Value(size int) []byte {
	if len(g.value) < size {
		g.value = make([]byte, max(size, 64))
	}
	return g.value[:size]
}

// data is b's, or empty if b is bad.
func (g *Group) data(b layout.Buffer) layout.Data {
	d, err := b.Data()
	if err != nil {
		g.check(err)
	}
	return d
}

// packed is d's bytes in one piece, only to be read.
func (g *Group) packed(d layout.Data) []byte {
	if mem, ok := d.Contiguous(); ok {
		return mem
	}
	return g.snapshot(d)
}

func (g *Group) snapshot(d layout.Data) []byte {
	mem := g.scratch.take(d.Bytes())
	d.Pack(mem, 0)
	return mem
}

// room is where to gather d's bytes in one piece, for deliver.
func (g *Group) room(d layout.Data) []byte {
	if mem, ok := d.Contiguous(); ok {
		return mem
	}
	return g.scratch.take(d.Bytes())
}

// deliver stores mem in d, unless it is there already or the call has failed.
func (g *Group) deliver(d layout.Data, mem []byte) {
	if own, _ := d.Contiguous(); g.err == nil && len(mem) > 0 && !same(own, mem) {
		d.Unpack(mem, 0)
	}
}

func same(a, b []byte) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }
