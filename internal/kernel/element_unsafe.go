package kernel

import (
	"math"
	"sync/atomic"
	"unsafe"
)

// Update applies op to the element at p, at any alignment and not atomically,
// and returns what it held. CompareSwap stores operand if the element's bits
// are the low bits of compare; other ops ignore compare.
func Update(op Op, k Kind, p unsafe.Pointer, operand Word, compare uint64) (old Word) {
	size := k.Size()
	old = Load(p, size)
	switch op {
	case NoOp:
	case Replace:
		Store(p, size, operand)
	case CompareSwap:
		if (old.Lo^compare)<<(64-8*uint(size)) == 0 {
			Store(p, size, operand)
		}
	default:
		combineScalars(op, k, (*byte)(p), (*byte)(p), (*byte)(unsafe.Pointer(&operand)), size)
	}
	return old
}

// CanAtomic reports whether [Atomic] can update the element at p: it has 4 or
// 8 bytes, and is aligned to its size.
func CanAtomic(k Kind, p unsafe.Pointer) bool {
	size := uintptr(kindSizes[k])
	return size&(4|8) != 0 && uintptr(p)&(size-1) == 0
}

// Atomic is [Update] as one sequentially consistent step. It requires [CanAtomic].
func Atomic(op Op, k Kind, p unsafe.Pointer, operand Word, compare uint64) (old Word) {
	// This function calls nothing on its way to the commonest instructions.
	if kindSizes[k] == 8 {
		word := (*uint64)(p)
		switch {
		case op == Sum && k <= Uint64:
			return Word{Lo: atomic.AddUint64(word, operand.Lo) - operand.Lo}
		case op == CompareSwap:
			for {
				seen := atomic.LoadUint64(word)
				if seen != compare || atomic.CompareAndSwapUint64(word, seen, operand.Lo) {
					return Word{Lo: seen}
				}
			}
		case op == NoOp:
			return Word{Lo: atomic.LoadUint64(word)}
		case op == Replace:
			return Word{Lo: atomic.SwapUint64(word, operand.Lo)}
		}
		return Word{Lo: retry64(op, k, word, operand.Lo)}
	}
	word, value := (*uint32)(p), uint32(operand.Lo)
	switch {
	case op == Sum && k <= Uint64:
		return Word{Lo: uint64(atomic.AddUint32(word, value) - value)}
	case op == CompareSwap:
		for {
			seen := atomic.LoadUint32(word)
			if seen != uint32(compare) || atomic.CompareAndSwapUint32(word, seen, value) {
				return Word{Lo: uint64(seen)}
			}
		}
	case op == NoOp:
		return Word{Lo: uint64(atomic.LoadUint32(word))}
	case op == Replace:
		return Word{Lo: uint64(atomic.SwapUint32(word, value))}
	}
	return Word{Lo: uint64(retry32(op, k, word, value))}
}

// retry64 computes the result aside, and installs it if the word has not changed.
func retry64(op Op, k Kind, word *uint64, operand uint64) (old uint64) {
	for {
		old = atomic.LoadUint64(word)
		var next uint64
		switch {
		case op == Sum && k == Float64:
			next = math.Float64bits(math.Float64frombits(old) + math.Float64frombits(operand))
		case op == Bxor:
			next = old ^ operand
		case op == Bor:
			next = old | operand
		case op == Band:
			next = old & operand
		default:
			next = combineWords(op, k, old, operand)
		}
		if atomic.CompareAndSwapUint64(word, old, next) {
			return old
		}
	}
}

func retry32(op Op, k Kind, word *uint32, operand uint32) (old uint32) {
	for {
		old = atomic.LoadUint32(word)
		var next uint32
		if op == Sum && k == Float32 {
			next = math.Float32bits(math.Float32frombits(old) + math.Float32frombits(operand))
		} else {
			next = combineWords(op, k, old, operand)
		}
		if atomic.CompareAndSwapUint32(word, old, next) {
			return old
		}
	}
}

func combineWords[U uint32 | uint64](op Op, k Kind, a, b U) U {
	p := (*byte)(unsafe.Pointer(&a))
	combineScalars(op, k, p, p, (*byte)(unsafe.Pointer(&b)), int(unsafe.Sizeof(a)))
	return a
}
