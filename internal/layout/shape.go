package layout

import (
	"fmt"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Shape is Count items of Type, one extent apart.
type Shape struct {
	Type  *Type
	Count int
}

// Bytes is the packed size. Bounds checks that it doesn't overflow.
func (s Shape) Bytes() int { return s.Count * s.Type.Size() }

// DenseBytes is Bytes for a shape that is known to have a type, as what Buffer.Dense gives.
func (s Shape) DenseBytes() int { return s.Count * s.Type.size }

// Bounds checks s and returns the range of bytes that it touches, from the
// origin of item 0; an empty shape gives 0, 0. The range's length fits an int.
func (s Shape) Bounds() (lo, hi int, err error) {
	if t := s.Type; t.Dense() && s.Count >= 0 && s.Count|t.size < 1<<31 {
		return 0, s.Count * t.size, nil
	}
	return s.bounds()
}

func (s Shape) bounds() (lo, hi int, err error) {
	t := s.Type
	switch {
	case t.Err() != nil:
		return 0, 0, t.Err()
	case s.Count < 0:
		return 0, 0, checkCount("count", s.Count)
	case s.Count == 0 || t.size == 0:
		return 0, 0, nil
	}
	var c checked
	reach := c.mul(s.Count-1, t.extent)
	lo, hi = c.add(t.lo, min(reach, 0)), c.add(t.lo+t.span(), max(reach, 0))
	c.sub(hi, lo)
	c.mul(s.Count, t.size)
	if c.overflow {
		return 0, 0, errs.New(errs.Count, "the size or bounds of %d items of %v overflow; each must fit an int", s.Count, t)
	}
	return lo, hi, nil
}

// Runs yields in order the runs that hold packed bytes skip..skip+n, until yield
// returns false. Offsets count from the lo of Bounds, which must have passed.
// Like every walk here, it panics if those bytes are not all in s.
func (s Shape) Runs(skip, n int, yield func(off, length int) bool) {
	s.walk(skip, n, func(st strip) bool {
		for i := 0; i < st.count; {
			off, length := st.runAt(i), st.length
			for i++; i < st.count && st.runAt(i) == off+length; i++ { // A list's runs may have been cut evenly.
				length += st.length
			}
			if !yield(off, length) {
				return false
			}
		}
		return true
	})
}

// HasShortRuns reports whether s lies in so many pieces that to move it takes much longer than its bytes would.
func (s Shape) HasShortRuns() bool {
	return s.Count > s.Type.oneRunUpTo && s.Type.size/shortRun < s.Type.runs()
}

func (s Shape) walk(skip, n int, yield func(strip) bool) {
	if skip < 0 || n < 0 || n > s.Bytes()-skip {
		panic(fmt.Sprintf("layout: %d packed bytes at %d are outside a shape of %d", n, skip, s.Bytes()))
	}
	switch t := s.Type; {
	case n == 0:
	case s.Count <= t.oneRunUpTo:
		yield(strip{off: skip, length: n, count: 1})
	default:
		t.walkCopies(firstOffset(s.Count, t.extent), t.extent, skip, n, yield)
	}
}

// asStrip is the whole of s, which is neither empty nor one run, if that is one strip with a stride.
func (s Shape) asStrip() (strip, bool) {
	t := s.Type
	if t.node == nil {
		return strip{off: firstOffset(s.Count, t.extent), length: t.size, count: s.Count, stride: t.extent}, true
	}
	if n := t.node; s.Count == 1 && n.blocks == nil && n.each.node == nil {
		return strip{off: firstOffset(n.count, n.stride), length: n.each.size, count: n.count, stride: n.stride}, true
	}
	return strip{}, false
}
