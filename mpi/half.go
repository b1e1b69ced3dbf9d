package mpi

import "github.com/oriel-rma/oriel/internal/kernel"

// Half is the element type of [Float16], IEEE 754's binary16. It is a struct so
// that an integer constant can't pass for one.
type Half struct{ bits kernel.HalfBits }

// HalfFrom rounds f to the nearest Half, ties to even.
func HalfFrom(f float32) Half { return Half{kernel.HalfFromFloat32(f)} }

// Float32 is the exact value of h.
func (h Half) Float32() float32 { return h.bits.Float32() }

// BFloat is the element type of [BFloat16]: the upper two bytes of a float32.
// Like [Half], it is a struct.
type BFloat struct{ bits kernel.BFloatBits }

// BFloatFrom rounds f to the nearest BFloat, ties to even.
func BFloatFrom(f float32) BFloat { return BFloat{kernel.BFloatFromFloat32(f)} }

// Float32 is the exact value of b.
func (b BFloat) Float32() float32 { return b.bits.Float32() }

// Pair is the element type for MinLoc and MaxLoc. Where V is an integer or a
// float, a Pair is one basic element, and its size includes its padding.
type Pair[V any] struct {
	Value V
	Index int32
}
