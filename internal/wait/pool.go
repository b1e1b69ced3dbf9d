package wait

import "time"

// parking is a place where one goroutine sleeps in Go, with what others may know of that goroutine.
type parking[T any] struct {
	value T
	index int // in its pool
	wake  chan struct{}
	timer *time.Timer
}

// park returns after an unpark, which may have come earlier, after the limit, or once cancelled is closed.
func (p *parking[T]) park(limit time.Duration, cancelled <-chan struct{}) {
	p.timer.Reset(limit)
	select {
	case <-p.wake:
	case <-p.timer.C:
	case <-cancelled:
	}
	p.timer.Stop()
}

func (p *parking[T]) unpark() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// pool reuses parkings and knows which are in use. Unlike a sync.Pool it keeps them
// through a collection, so that sleeping allocates nothing. Its owner has the lock.
type pool[T any] struct {
	entries []*parking[T] // the first n are in use
	n       int
}

func (p *pool[T]) take() *parking[T] {
	if p.n == len(p.entries) {
		p.entries = append(p.entries, &parking[T]{index: p.n, wake: make(chan struct{}, 1), timer: time.NewTimer(forever)})
	}
	p.n++
	return p.entries[p.n-1]
}

func (p *pool[T]) give(e *parking[T]) {
	p.n--
	last := p.entries[p.n]
	p.entries[e.index], p.entries[p.n] = last, e
	last.index, e.index = e.index, p.n
}

func (p *pool[T]) taken() []*parking[T] { return p.entries[:p.n] }
