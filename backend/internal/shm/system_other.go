//go:build !linux

package shm

// assumedMemory stands in where we don't ask the system: it refuses only the absurd.
const assumedMemory = 1 << 40

func systemLimits() []limit {
	return []limit{{id: hostID, name: "this host", total: assumedMemory, available: assumedMemory}}
}

func dropPages(pages []byte)   { clearWritten(pages, pages) }
func collapse([]byte) bool     { return false }
func residentBytes([]byte) int { return 0 }

// Populate does nothing here.
func Populate([]byte) {}

// HasAddressSpace reports true here.
func HasAddressSpace(int) bool { return true }
