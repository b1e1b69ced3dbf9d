//go:build race

package race

import (
	"sync"
	"sync/atomic"
)

// Enabled reports whether this build has the race detector.
const Enabled = true

// Annotator is a job's stand-in, in Go memory, for all its synchronisation.
type Annotator struct {
	mu     sync.Mutex
	strict atomic.Bool
}

// Enter starts a section that is ordered against every other.
func (o *Annotator) Enter() { o.mu.Lock() }

// Leave ends a section.
func (o *Annotator) Leave() { o.mu.Unlock() }

// Sync is an empty section.
func (o *Annotator) Sync() {
	o.Enter()
	o.Leave()
}

// SetStrict says that from now on any write to a region may end someone's wait,
// so that each must be a section.
func (o *Annotator) SetStrict() { o.strict.Store(true) }

// Strict reports whether SetStrict was called.
func (o *Annotator) Strict() bool { return o.strict.Load() }
