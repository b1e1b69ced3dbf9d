//go:build !race

package race

// Enabled reports whether this build has the race detector.
const Enabled = false

// Annotator is a job's stand-in, in Go memory, for all its synchronisation.
type Annotator struct{}

// Enter starts a section that is ordered against every other.
func (*Annotator) Enter() {}

// Leave ends a section.
func (*Annotator) Leave() {}

// Sync is an empty section.
func (*Annotator) Sync() {}

// SetStrict says that from now on any write to a region may end someone's wait.
func (*Annotator) SetStrict() {}

// Strict reports whether SetStrict was called.
func (*Annotator) Strict() bool { return false }
