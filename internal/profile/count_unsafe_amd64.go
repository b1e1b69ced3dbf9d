package profile

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/caller"
)

// stackFrame gives the assembly the offsets of its fields, which go_asm.h has only for the types of this package.
type stackFrame caller.Frame //nolint:unused // only the assembly uses it

// count is countPortable for its caller's frame, in fewer instructions. It loads the counter from recent, which lets Count be inlined.
//
//go:noescape
func count(recent unsafe.Pointer, size int) (at Frame, counted bool)
