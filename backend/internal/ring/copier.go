package ring

import (
	"time"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// copier fills the bulk area in the faster of two ways. Between cores that share a
// cache, that is with ordinary stores. Between cores that don't, each line would have
// to be taken from the reader's cache and fetched back, and stores that stream to
// memory make a transfer twice as fast. Ranks move between cores, so it keeps timing both.
type copier struct {
	cached, streamed cost
	pieces           uint
}

// cost is a recent low of the time that a sample took, or 0. A copy that was interrupted barely moves it.
type cost time.Duration

func (c *cost) note(took time.Duration) {
	if *c == 0 {
		*c = cost(took)
	}
	*c = min(cost(took), *c+*c/2) + 1
}

const (
	sample          = 8 << 10 // smaller pieces gain nothing by streaming
	piecesPerSample = 8
)

// Streaming costs the reader more too, so it has to win clearly.
func (c *copier) streams() bool { return c.streamed != 0 && 2*c.cached > 5*c.streamed }

// copy takes a dst that starts on a cache line.
func (c *copier) copy(dst, src []byte) {
	if !cpu.CanStream || len(src) < sample {
		copy(dst, src)
		return
	}
	if c.pieces++; c.pieces%piecesPerSample == 0 {
		c.time(dst[:sample], src[:sample])
		dst, src = dst[sample:], src[sample:]
	}
	if c.streams() {
		cpu.Stream(dst, src)
	} else {
		copy(dst, src)
	}
}

func (c *copier) time(dst, src []byte) {
	start := time.Now()
	if c.pieces/piecesPerSample%2 == 0 {
		cpu.Stream(dst, src)
		c.streamed.note(time.Since(start))
	} else {
		copy(dst, src)
		cpu.Fence() // or its last stores would not be counted
		c.cached.note(time.Since(start))
	}
}
