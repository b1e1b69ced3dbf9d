package mpi

import "github.com/oriel-rma/oriel/internal/layout"

// Buffer is memory with a count and a datatype. The zero Buffer is empty.
// Memory that is given to a call lives on the heap and stays alive until the
// call, or the window, is done with it. An element type that holds Go pointers
// is refused with ErrType by the call that is given the buffer.
type Buffer layout.Buffer

// Buf is the elements of s, which may be of any pointer-free type: numbers,
// named numbers, arrays, structs.
func Buf[T any](s []T) Buffer { return Buffer(layout.SliceOf(s)) }

// Val is the one element at p, of any type that [Buf] takes.
func Val[T any](p *T) Buffer { return Buffer(layout.ValueOf(p)) }

// As reads the same memory as count items of t. If they reach outside that
// memory, the call that is given the buffer returns ErrBuffer.
func (b Buffer) As(count int, t Datatype) Buffer {
	return Buffer(layout.Buffer(b).As(count, layout.Unwrap(layout.Datatype(t))))
}

// InPlace is MPI_IN_PLACE.
func InPlace() Buffer { return Buffer(layout.InPlace()) }

// View is mem as elements of T, without a copy; bytes after the last whole
// element are left out. It panics if T holds pointers or mem is misaligned for T.
func View[T any](mem []byte) []T { return layout.View[T](mem) }

// Address is MPI_Get_address: a displacement for a dynamic window.
func Address(b Buffer) int { return layout.Buffer(b).Address() }
