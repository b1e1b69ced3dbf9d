package wait

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// SpinOnElement is SpinOnCount for an aligned element of a region, whose bits were *seen. If they
// change within a moment it reports so, and updates *seen. It does not watch an element of less than 4 bytes.
func (w *Waiter) SpinOnElement(element []byte, seen *uint64) bool {
	const looks = 24
	if len(element) < 4 || w.hasCrowd() {
		return false
	}
	at := unsafe.Pointer(unsafe.SliceData(element))
	for range min(w.Pauses(), looks) {
		if w.traffic.Unread() {
			break
		}
		var bits uint64
		if len(element) == 8 {
			bits = atomic.LoadUint64((*uint64)(at))
		} else {
			bits = uint64(atomic.LoadUint32((*uint32)(at)))
		}
		if bits != *seen {
			*seen = bits
			return true
		}
		cpu.Pause()
	}
	return false
}
