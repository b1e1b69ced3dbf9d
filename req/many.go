package req

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Waitall completes every request, and returns the first error.
func Waitall(rs []Request) error { return finishAll("req.Waitall", rs) }

// Waitany completes one request. With no active request, index is -1.
func Waitany(rs []Request) (index int, err error) {
	if index = awaitAny(rs); index < 0 {
		return -1, nil
	}
	return index, rs[index].finish("req.Waitany")
}

// Waitsome waits for one request and completes all that are ready. With no
// active request, indices is nil. A caller that does not keep indices pays no allocation for up to 64.
func Waitsome(rs []Request) (indices []int, err error) {
	return waitsome(rs, make([]int, 0, fewIndices))
}

// fewIndices is the room that Waitsome and Testsome make. Both are inlined, so it lies in their caller's frame.
const fewIndices = 64

func waitsome(rs []Request, indices []int) ([]int, error) {
	return finishReady("req.Waitsome", rs, awaitAny(rs), indices)
}

// Testall completes every request if all are ready, and none otherwise.
func Testall(rs []Request) (done bool, err error) {
	for i := range rs {
		if !rs[i].inner().Poll() {
			return false, nil
		}
	}
	return true, finishAll("req.Testall", rs)
}

// Testany completes one request if any is ready. Otherwise index is -1, and done
// says that none was active.
func Testany(rs []Request) (index int, done bool, err error) {
	index, active := pollAny(rs)
	if index < 0 {
		return -1, !active, nil
	}
	return index, true, rs[index].finish("req.Testany")
}

// Testsome completes the requests that are ready. With no active request, indices is nil.
// It allocates as little as Waitsome does.
func Testsome(rs []Request) (indices []int, err error) {
	return testsome(rs, make([]int, 0, fewIndices))
}

func testsome(rs []Request, indices []int) ([]int, error) {
	index, active := pollAny(rs)
	if index < 0 && active {
		return indices, nil
	}
	return finishReady("req.Testsome", rs, index, indices)
}

func finishAll(call string, rs []Request) (err error) {
	for i := range rs {
		r := (*request.Request)(&rs[i])
		if r.Settle() {
			continue
		}
		if err != nil {
			r.Abandoned() // or else each of a finalized rank's requests would take its time to find out
		}
		err = cmp.Or(err, rs[i].finish(call))
	}
	return err
}

// finishReady completes rs[first] and every other request that is ready, and appends their indices. If first is -1, none is active.
func finishReady(call string, rs []Request, first int, indices []int) (_ []int, err error) {
	if first < 0 {
		return nil, nil
	}
	for i := range rs {
		if i == first || rs[i].ready() {
			indices = append(indices, i)
			err = cmp.Or(err, rs[i].finish(call))
		}
	}
	return indices, err
}

func (r *Request) ready() bool { return r.Active() && r.inner().Ready() }

// scan returns the first request that is ready and the first that is active, or -1.
func scan(rs []Request) (ready, active int) {
	active = -1
	for i := range rs {
		if active < 0 && rs[i].Active() {
			active = i
		}
		if rs[i].ready() {
			return i, active
		}
	}
	return -1, active
}

// watchAll has each request add to count when it completes. It returns the peer of one that can still do so, or wait.Nobody.
//
// If every active request needs a finalized rank, it makes them ready. While one can still complete,
// the others stay pending: a program may leave a spare receive posted for a rank that has finished.
func watchAll(rs []Request, count *atomic.Uint64) (peer int) {
	peer, hopeless := wait.Nobody, true
	for _, r := range rs { // Abandoned changes its request, so copies are asked first
		if blocker := r.inner().Watch(count); hopeless && r.Active() && !r.inner().Abandoned() {
			peer, hopeless = blocker, false
		}
	}
	for i := 0; hopeless && i < len(rs); i++ {
		rs[i].inner().Abandoned()
	}
	return peer
}

// counts holds words for watchAll. A request may still add to one that is back here, which only wakes its next user.
var counts = sync.Pool{New: func() any { return new(atomic.Uint64) }}

// pollAny returns a request whose Wait would not block, or -1.
func pollAny(rs []Request) (index int, anyActive bool) {
	ready, active := scan(rs)
	if ready < 0 && active >= 0 && rs[active].inner().Poll() {
		return active, true
	}
	return ready, active >= 0
}

// awaitAny returns a request whose Wait would not block, or -1 if none is active.
func awaitAny(rs []Request) int {
	ready, active := scan(rs)
	if ready >= 0 || active < 0 {
		return ready
	}
	waiter, alone, watchable := rs[active].inner().Waiter(), true, rs[active].inner().Watchable()
	reason := wait.Reason{Text: "any of its requests", Mode: wait.NeedsProgram}
	for i := active + 1; i < len(rs); i++ {
		if other := rs[i].inner().Waiter(); other != nil {
			alone, watchable = false, watchable && rs[i].inner().Watchable()
			if other != waiter {
				reason.Mode = wait.Repoll // another rank's doorbell won't wake us
			}
		}
	}
	// A lone request knows whom it waits for.
	if alone {
		return active
	}
	count, _ := counts.Get().(*atomic.Uint64)
	defer counts.Put(count)
	if watchable {
		reason = reason.On(count)
	}
	// Until asks for the peer only once it sleeps, and then before each test. In a failed job any request's Wait tells why.
	if waiter.Until(reason, func() int { return watchAll(rs, count) }, func() bool { ready, _ = scan(rs); return ready >= 0 }) != nil {
		return active
	}
	return ready
}
