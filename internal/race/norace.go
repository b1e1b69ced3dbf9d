//go:build !race

package race

// Enabled reports whether this build has the race detector.
const Enabled = false

// Order is a job's stand-in, in Go memory, for all its synchronisation.
type Order struct{}

// Enter starts a section that is ordered against every other.
func (*Order) Enter() {}

// Leave ends a section.
func (*Order) Leave() {}

// Touch is an empty section.
func (*Order) Touch() {}

// SetStrict says that from now on any write to a region may end someone's wait.
func (*Order) SetStrict() {}

// Strict reports whether SetStrict was called.
func (*Order) Strict() bool { return false }
