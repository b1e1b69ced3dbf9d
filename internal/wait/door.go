package wait

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// Doorbell is the part of a rank's waiting that its host's other ranks see.
type Doorbell struct {
	program, progress atomic.Uint32 // the words of two bells
	progressIdle      atomic.Bool   // the progress goroutine sleeps for longer than a nap
	dormant           atomic.Int32  // waits whose words the progress goroutine watches
	attention         atomic.Int32  // counts the sleeping waits on user memory, and has jobFailed
	_                 [cpu.CacheLine - 20]byte
	yielding          atomic.Int32 // waits that poll between yields; each looks again as it stops
	sleeping          atomic.Int32 // the program's waits in their last stage
	_                 [cpu.CacheLine - 8]byte
}

// jobFailed is the sign bit. It shares a word with the count of watchers so that one load tests both.
const jobFailed = -1 << 31

// Door is a handle on a rank's Doorbell. The package's comment says which method suits which event.
type Door struct {
	state             *Doorbell
	program, progress bell
}

// NewDoor returns the door of a rank in this process or, if shared, in any on
// this host. A rank in this process has just one Door, which all must use.
func NewDoor(state *Doorbell, shared bool) *Door {
	return &Door{state, bell{word: &state.program, shared: shared}, bell{word: &state.progress, shared: shared}}
}

// WakeWaiters has the rank's waits test their conditions again.
func (d *Door) WakeWaiters() {
	if d.program.wake(); d.state.dormant.Load() != 0 {
		d.WakeIdleProgress()
	}
}

// Watched reports whether WakeWatchers may have anyone to wake.
func (d *Door) Watched() bool { return d.state.attention.Load() != 0 }

// WakeWatchers is WakeWaiters if any wait on user memory sleeps.
func (d *Door) WakeWatchers() {
	if d.Watched() {
		d.WakeWaiters()
	}
}

// WakeIdleProgress makes sure that the rank's progress goroutine polls within a nap.
func (d *Door) WakeIdleProgress() {
	if d.state.progressIdle.Load() {
		d.wakeIdleProgressSlow()
	}
}

func (d *Door) wakeIdleProgressSlow() {
	if d.state.progressIdle.Swap(false) {
		d.progress.wake()
	}
}

// WakeProgress has the rank's progress goroutine poll now.
func (d *Door) WakeProgress() { d.progress.wake() }

// WakePoller makes sure that someone in the rank polls now.
func (d *Door) WakePoller() {
	if d.state.yielding.Load() == 0 {
		d.progress.wake()
	}
}

// MarkFailed turns the fast paths that end at this door to their slow ones, which report a failed job.
func (d *Door) MarkFailed() { d.state.attention.Or(jobFailed) }

// Failed reports whether MarkFailed has been called.
func (d *Door) Failed() bool { return d.state.attention.Load() < 0 }

// WakeAll tells the rank that the job has failed. It wakes every sleeper, even if
// another process has died between changing a bell's word and its system call.
func (d *Door) WakeAll() {
	d.MarkFailed()
	for _, b := range [...]*bell{&d.program, &d.progress} {
		b.word.Add(2)
		b.wakeSleepers()
	}
}
