package mpi

import (
	"encoding/binary"
	"fmt"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Half is the element type of [Float16], IEEE 754's binary16. It is a struct so
// that an integer constant can't pass for one.
type Half struct{ bits kernel.HalfBits }

// HalfFrom rounds f to the nearest Half, ties to even.
func HalfFrom(f float32) Half { return Half{kernel.HalfFromFloat32(f)} }

// HalfFromBits is the Half with that encoding.
func HalfFromBits(bits uint16) Half { return Half{kernel.HalfBits(bits)} }

// Float32 is the exact value of h.
func (h Half) Float32() float32 { return h.bits.Float32() }

// Bits is the encoding of h.
func (h Half) Bits() uint16 { return uint16(h.bits) }

// Format prints h as package fmt prints its Float32.
func (h Half) Format(f fmt.State, verb rune) { fmt.Fprintf(f, fmt.FormatString(f, verb), h.Float32()) }

// GobEncode lets h travel in the Value calls.
func (h Half) GobEncode() ([]byte, error) {
	return binary.LittleEndian.AppendUint16(nil, h.Bits()), nil
}

// GobDecode is the reverse of GobEncode.
func (h *Half) GobDecode(data []byte) error { return decodeBits(&h.bits, data) }

// BFloat is the element type of [BFloat16]: the upper two bytes of a float32.
// Like [Half], it is a struct.
type BFloat struct{ bits kernel.BFloatBits }

// BFloatFrom rounds f to the nearest BFloat, ties to even.
func BFloatFrom(f float32) BFloat { return BFloat{kernel.BFloatFromFloat32(f)} }

// BFloatFromBits is the BFloat with that encoding.
func BFloatFromBits(bits uint16) BFloat { return BFloat{kernel.BFloatBits(bits)} }

// Float32 is the exact value of b.
func (b BFloat) Float32() float32 { return b.bits.Float32() }

// Bits is the encoding of b.
func (b BFloat) Bits() uint16 { return uint16(b.bits) }

// Format prints b as package fmt prints its Float32.
func (b BFloat) Format(f fmt.State, verb rune) {
	fmt.Fprintf(f, fmt.FormatString(f, verb), b.Float32())
}

// GobEncode lets b travel in the Value calls.
func (b BFloat) GobEncode() ([]byte, error) {
	return binary.LittleEndian.AppendUint16(nil, b.Bits()), nil
}

// GobDecode is the reverse of GobEncode.
func (b *BFloat) GobDecode(data []byte) error { return decodeBits(&b.bits, data) }

func decodeBits[T ~uint16](bits *T, data []byte) error {
	if len(data) != 2 {
		return errs.New(errs.Type, "the encoding has %d bytes; a Half or a BFloat has 2", len(data))
	}
	*bits = T(binary.LittleEndian.Uint16(data))
	return nil
}

// Pair is the element type for MinLoc and MaxLoc. Where V is an integer or a
// float, a Pair is one basic element, and its size includes its padding.
type Pair[V any] struct {
	Value V
	Index int32
}
