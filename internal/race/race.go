//go:build race

package race

import (
	"sync"
	"sync/atomic"
)

// Enabled reports whether this build has the race detector.
const Enabled = true

// Order is a job's stand-in, in Go memory, for all its synchronisation.
type Order struct {
	mu     sync.Mutex
	strict atomic.Bool
}

// Enter starts a section that is ordered against every other.
func (o *Order) Enter() { o.mu.Lock() }

// Leave ends a section.
func (o *Order) Leave() { o.mu.Unlock() }

// Touch is an empty section.
func (o *Order) Touch() {
	o.Enter()
	o.Leave()
}

// SetStrict says that from now on any write to a region may end someone's wait,
// so that each must be a section.
func (o *Order) SetStrict() { o.strict.Store(true) }

// Strict reports whether SetStrict was called.
func (o *Order) Strict() bool { return o.strict.Load() }
