package wait

import (
	"sync/atomic"
	"time"
)

var origin = time.Now()

func now() time.Duration { return time.Since(origin) }

// contention notices when something else is using our core. A yield then gives it a
// whole time slice, whereas a sleeper that is woken gets the core back at once.
// So after slow yields waits leave that stage out for a while: briefly at first, in
// case it was a hiccup, and longer each time that it happens again straight away.
type contention struct {
	until, penalty atomic.Int64
}

const (
	slowYield = time.Millisecond
	// This is well above what a rank takes to sleep and be woken. Or else ranks that
	// sleep would make the yields of the others look slow, and none would yield again.
	turnOfARank = 100 * time.Microsecond
	// To wait out more turns than this costs more than to sleep, for Go's runtime keeps watch on a thread that yields.
	maxTurns                 = 256
	firstPenalty, maxPenalty = time.Millisecond, 256 * time.Millisecond
)

func (c *contention) present() bool {
	until := c.until.Load()
	return until != 0 && int64(now()) < until
}

// note takes the times before and after a yield, and reports whether it was prompt.
func (c *contention) note(start, end time.Duration, ranks int) (prompt bool) {
	took := end - start
	if ranks > maxTurns {
		ranks = 0
	}
	if took < slowYield+time.Duration(ranks)*turnOfARank {
		return true
	}
	penalty := firstPenalty
	if start-time.Duration(c.until.Load()) < 2*took {
		penalty = min(max(4*time.Duration(c.penalty.Load()), firstPenalty), maxPenalty)
	}
	c.penalty.Store(int64(penalty))
	c.until.Store(int64(end + penalty))
	return false
}
