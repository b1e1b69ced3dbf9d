package backend

import (
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Shortcut does the commonest operations of a port faster than the port, or
// declines them. It is no alias, because its methods would then not be inlined.
type Shortcut struct{ s *direct.Shortcut }

// ShortcutOf is that of p.
func ShortcutOf(p Port) Shortcut { return Shortcut{direct.ShortcutOf(p)} }

// At is the address of size bytes, at least one, at an offset that is not negative; or nil.
func (s Shortcut) At(offset, size int) unsafe.Pointer { return s.s.At(offset, size) }

// Flush reports whether it has done all that the port's Flush would.
func (s Shortcut) Flush() bool { return s.s.Flush() }

// Fetch is the port's for some atomics on eight bytes. It changes nothing unless it reports true.
func (s Shortcut) Fetch(offset int, op kernel.Op, k kernel.Kind, operand, compare uint64) (old uint64, ok bool) {
	return s.s.Fetch(offset, op, k, operand, compare)
}
