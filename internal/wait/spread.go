package wait

import (
	"sync/atomic"
	"time"
)

// Linux wakes a socket's reader on the writer's core. Two ranks that then yield to each other both look too warm to be
// moved, so they may share that core for many milliseconds while another is idle, at a third of their speed.
// So a rank that finds its host's other ranks running during its yields moves itself.
const (
	// A yield that takes this long has let somebody else run.
	switchTime = 2 * time.Microsecond
	// Where other programs fill the other cores, the kernel will bring the ranks together again.
	firstMovePause, maxMovePause = 200 * time.Microsecond, 50 * time.Millisecond
)

// Cores is, for each core of a host, the last rank that came back to it from such a yield. It lives in shared memory.
type Cores [1024]atomic.Int32

// spreader is a rank's part in that. Its fields are hints, on which goroutines may race.
type spreader struct {
	core        atomic.Int32 // one more than that of its last such yield
	next, pause atomic.Int64 // when it may move again, and how long it had to wait for that
}

// spread follows a yield that has let somebody else run.
func (w *Waiter) spread(at time.Duration) {
	if core, known := currentCore(); known && core < len(w.Cores) && w.shouldLeave(core, at) {
		leaveCore(core)
	}
}

// shouldLeave reports whether another rank has been on core since this one last was, unless this one has only just moved.
func (w *Waiter) shouldLeave(core int, at time.Duration) bool {
	s := &w.spreader
	stayed, last := s.core.Swap(int32(core+1)) == int32(core+1), w.Cores[core].Swap(int32(w.Index))
	next := time.Duration(s.next.Load())
	if !stayed || last == int32(w.Index) || at < next {
		return false
	}
	pause := firstMovePause
	if earlier := time.Duration(s.pause.Load()); at < next+earlier {
		pause = min(2*earlier, maxMovePause)
	}
	s.pause.Store(int64(pause))
	s.next.Store(int64(at + pause))
	s.core.Store(0)
	w.Cores[core].Store(last) // or the other rank would move as well
	return true
}
