package direct

import "sync/atomic"

// DueList is the batches that have atomics due, among any number that a rank's poller does not know of.
// It is a stack without a lock. A poller takes all of it at once, so no batch is seen to leave and come back.
type DueList struct{ top atomic.Pointer[Batch] }

// dueLink is a batch's place in a DueList.
type dueLink struct {
	listed atomic.Bool
	below  *Batch
}

func (l *DueList) add(b *Batch) {
	if b.listed.CompareAndSwap(false, true) {
		for b.below = l.top.Load(); !l.top.CompareAndSwap(b.below, b); {
			b.below = l.top.Load()
		}
	}
}

// Empty reports whether Poll has nothing to do.
func (l *DueList) Empty() bool { return l.top.Load() == nil }

// Poll is Batch.Poll for each batch in the list.
func (l *DueList) Poll(insist bool) (flushed bool) {
	for next := l.top.Swap(nil); next != nil; {
		b := next
		next, b.below = b.below, nil
		switch b.listed.Store(false); {
		case b.Empty():
		case b.Poll(insist):
			flushed = true
		case !insist: // or else the job has failed
			l.add(b)
			b.Atomics.Waiter.PollSoon()
		}
	}
	return flushed
}
