package layout

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// This file has the innermost loops, each of which takes a whole strip.

// at is unsafe.Add, which checkptr would stop at the end of p's object. It is a
// function because closures don't inherit the directive.
//
//go:nocheckptr
func at(p unsafe.Pointer, off int) unsafe.Pointer { return unsafe.Add(p, off) }

//go:nocheckptr
func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

// runs is a strip in memory: the runs are at the offsets from base or, if there are none, stride bytes apart.
type runs struct {
	base    unsafe.Pointer
	stride  int
	offsets []int
}

func (s *strip) in(mem unsafe.Pointer) runs { return runs{at(mem, s.off), s.stride, s.offsets} }

// packedAt is the packed form of s.
func (s *strip) packedAt(p unsafe.Pointer) runs { return runs{base: p, stride: s.length} }

func (r *runs) nth(i int) unsafe.Pointer {
	if r.offsets != nil {
		return at(r.base, r.offsets[i])
	}
	return at(r.base, i*r.stride)
}

// A run below shortRun bytes is too short to gain from SIMD, or from being fetched ahead.
const shortRun = 128

// move copies count runs of length bytes. If one side has offsets, the other is packed.
func move(dst, src runs, length, count int) {
	switch length {
	case 1:
		moveWords[uint8](&dst, &src, count)
	case 2:
		moveWords[uint16](&dst, &src, count)
	case 4:
		moveWords[uint32](&dst, &src, count)
	case 8:
		moveWords[uint64](&dst, &src, count)
	case 12:
		moveWords[[12]byte](&dst, &src, count)
	case 16:
		moveWords[[16]byte](&dst, &src, count)
	case 24:
		moveWords[[3]uint64](&dst, &src, count)
	case 32:
		moveWords[[4]uint64](&dst, &src, count)
	default:
		moveRuns(kernel.Replace, kernel.Uint8, &dst, &src, length, count)
	}
}

// moveWords steps its pointers only while a word remains, so that the garbage
// collector never sees one outside its object. Count is positive.
//
//go:nocheckptr
func moveWords[W any](to, from *runs, count int) {
	dst, src := to.base, from.base
	if from.offsets != nil {
		packed := unsafe.Slice((*W)(dst), len(from.offsets))
		for i, offset := range from.offsets {
			packed[i] = *(*W)(at(src, offset))
		}
		return
	}
	if to.offsets != nil {
		packed := unsafe.Slice((*W)(src), len(to.offsets))
		for i, offset := range to.offsets {
			*(*W)(at(dst, offset)) = packed[i]
		}
		return
	}
	dstStride, srcStride := to.stride, from.stride
	for ; count > 4; count -= 4 {
		*(*W)(dst) = *(*W)(src)
		*(*W)(at(dst, dstStride)) = *(*W)(at(src, srcStride))
		*(*W)(at(dst, 2*dstStride)) = *(*W)(at(src, 2*srcStride))
		*(*W)(at(dst, 3*dstStride)) = *(*W)(at(src, 3*srcStride))
		dst, src = at(dst, 4*dstStride), at(src, 4*srcStride)
	}
	for i := range count {
		*(*W)(at(dst, i*dstStride)) = *(*W)(at(src, i*srcStride))
	}
}

// moveRuns applies op run by run. The CPU can't foresee where the next run starts, so a long one
// would begin with cache misses unless it were fetched ahead. It does overlap the misses of short ones.
func moveRuns(op kernel.Op, k kernel.Kind, dst, src *runs, length, count int) {
	const bytesAhead, mostOfARun = 2048, 1024
	fetched, ahead := min(length, mostOfARun), 0
	if length >= shortRun {
		ahead = min(bytesAhead/fetched, count-1)
	}
	for i := -ahead; i < count; i++ {
		if next := i + ahead; ahead > 0 && next < count {
			if dst.stride != length {
				cpu.WillWriteLines(dst.nth(next), fetched)
			}
			if src.stride != length {
				cpu.WillReadLines(src.nth(next), fetched)
			}
		}
		switch {
		case i < 0:
		case op == kernel.Replace:
			copy(bytesAt(dst.nth(i), length), bytesAt(src.nth(i), length))
		default:
			kernel.Apply(op, k, bytesAt(dst.nth(i), length), bytesAt(src.nth(i), length))
		}
	}
}

// apply applies op to the runs of s in mem, with the operands that are packed at src.
func (s *strip) apply(op kernel.Op, k kernel.Kind, mem, src unsafe.Pointer) {
	switch dst, packed := s.in(mem), s.packedAt(src); {
	case s.length >= shortRun || !kernel.CanApplyAt(op, k):
		moveRuns(op, k, &dst, &packed, s.length, s.count)
	case s.offsets != nil && s.length == k.Size():
		kernel.ApplyAt(op, k, dst.base, s.offsets, src)
	default:
		s.applyByElement(op, k, mem, src)
	}
}

// applyByElement lists the elements of a few short runs at a time. With a stride, the first list serves for all.
func (s *strip) applyByElement(op kernel.Op, k kernel.Kind, mem, src unsafe.Pointer) {
	var table [128]int
	size := k.Size()
	width := s.length / size
	for first, each := 0, len(table)/width; first < s.count; first += each {
		count, origin := min(each, s.count-first), s.runAt(first)
		if first == 0 || s.offsets != nil {
			for i := range count {
				for j, run := 0, s.runAt(first+i)-origin; j < width; j++ {
					table[i*width+j] = run + j*size
				}
			}
		}
		kernel.ApplyAt(op, k, at(mem, origin), table[:count*width], at(src, first*s.length))
	}
}
