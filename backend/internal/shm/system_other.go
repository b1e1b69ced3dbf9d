//go:build !linux

package shm

// assumedMemory stands in where we don't ask the system: it refuses only the absurd.
const assumedMemory = 1 << 40

func dropPages(pages []byte)               { clear(pages) }
func systemMemory() (total, available int) { return assumedMemory, assumedMemory }

// Populate does nothing here.
func Populate([]byte) {}

// HasAddressSpace reports true here.
func HasAddressSpace(int) bool { return true }
