package wire_test

import (
	"bytes"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

func newPair(t *testing.T) (origin, target *party) {
	origin, target = newIdleParty(1), newIdleParty(2)
	t.Cleanup(func() { origin.close(); target.close() })
	return origin, target
}

// outcome is that of an operation that must be over by now.
func outcome(t *testing.T, r request.Request) error {
	t.Helper()
	require.True(t, r.Ready())
	return r.Wait()
}

func TestServerChecksEveryRange(t *testing.T) {
	origin, target := newPair(t)
	before := bytes.Clone(target.arena)
	for _, c := range []struct {
		port   *wire.Port
		offset int
	}{
		{origin.static, -1}, {origin.static, staticSize - 7}, {origin.static, 1<<63 - 4},
		{origin.dynamic, touching - 1}, {origin.dynamic, touching + 2*piece - 7}, {origin.dynamic, apart - 4},
		{origin.NewPort(peer, peer, 99), 0},
	} {
		at, result := span(c.offset, kernel.Uint8, 8), make([]byte, 8)
		into := layout.BytesData(result)
		must(c.port.Put(at, ones(8)))
		for i, issue := range []func() (engine.Ticket, error){
			func() (engine.Ticket, error) { return c.port.Get(at, into) },
			func() (engine.Ticket, error) { return c.port.Accumulate(at, kernel.Sum, ones(8), into) },
			func() (engine.Ticket, error) {
				return c.port.Update(c.offset, kernel.Sum, kernel.Int64, kernel.Word{Lo: 1}, 0, into.Ptr)
			},
		} {
			ticket := must(issue())
			converse(origin.rig, target.rig)
			require.ErrorIs(t, outcome(t, c.port.Request(ticket)), errs.RMARange, "operation %d at %d", i, c.offset)
		}
		assert.Equal(t, make([]byte, 8), result)
	}
	assert.True(t, bytes.Equal(before, target.arena))
	assert.Nil(t, target.job.Failure())
}

// A target that covers the same few bytes 2^40 times, either side of a gap, must not be walked.
func TestRepeatedTargetIsNotWalked(t *testing.T) {
	origin, target := newPair(t)
	must(origin.dynamic.Put(derived(touching, 1<<40, must(overTheGap.Resized(0, 0))), ones(8)))
	waittest.Finish(t, "the server", func() { converse(origin.rig, target.rig) })
	assert.True(t, target.marginsIntact())
}

func TestNonsenseFailsItsSender(t *testing.T) {
	origin, target := newPair(t)
	must(origin.static.Get(span(0, kernel.Uint8, 8), room(8)))
	for name, input := range map[string][]byte{
		"zeros":                   make([]byte, 100),
		"ones":                    bytes.Repeat([]byte{0xff}, 100),
		"a reply to no operation": converse(target.rig, origin.rig),
	} {
		r, _ := newPair(t)
		r.feed(input)
		failure := r.job.Failure()
		require.NotNil(t, failure, name)
		assert.Equal(t, peer, failure.Rank)
		assert.Contains(t, failure.Cause, "broke the protocol")
	}
}

func TestNothingCompletesBeforeItsLastByte(t *testing.T) {
	origin, target := newPair(t)
	large := origin.static.Request(must(origin.static.Get(span(0, kernel.Uint8, staticSize), room(staticSize))))
	small := origin.static.Request(must(origin.static.Get(span(0, kernel.Uint8, 8), room(8))))
	target.feed(origin.take())
	replies := target.take()
	origin.feed(replies[:len(replies)-1])
	assert.False(t, large.Ready() && small.Ready())
	assert.False(t, small.Ready(), "a reply stands for all earlier operations")
	origin.feed(replies[len(replies)-1:])
	assert.True(t, large.Ready() && small.Ready())

	origin.stream.room = staticSize // too little, with the header
	put := origin.static.Request(must(origin.static.Put(span(0, kernel.Uint8, staticSize), ones(staticSize))))
	origin.feed(nil)
	assert.False(t, put.Ready())
	origin.stream.room = staticSize
	origin.feed(nil)
	assert.True(t, put.Ready())
}

func TestOriginWaitsForAPeerThatDoesNotKeepUp(t *testing.T) {
	for name, c := range map[string]struct {
		room  int
		issue func(*wire.Port) (engine.Ticket, error)
	}{
		"it does not read":  {0, func(p *wire.Port) (engine.Ticket, error) { return p.Put(span(0, kernel.Uint8, 8), ones(8)) }},
		"it does not reply": {1 << 30, func(p *wire.Port) (engine.Ticket, error) { return p.Get(span(0, kernel.Uint8, 8), room(8)) }},
	} {
		t.Run(name, func(t *testing.T) {
			const tooMany = 100_000
			origin, _ := newPair(t)
			origin.stream.room = c.room
			var issued atomic.Int64
			origin.calls.Go(func() {
				for err := error(nil); err == nil && issued.Add(1) < tooMany; {
					_, err = c.issue(origin.static)
				}
			})
			waittest.Eventually(t, "the origin to stop", func() bool { return len(origin.waiter.Blocked()) > 0 || issued.Load() == tooMany })
			assert.Less(t, issued.Load(), int64(tooMany))
		})
	}
}

// progress is a progress goroutine's traffic. It polls an endpoint, once there is one.
type progress struct {
	waittest.Silence
	endpoint atomic.Pointer[wire.Endpoint]
	polls    atomic.Int64
}

func (s *progress) Poll(insist bool) wait.Activity {
	s.polls.Add(1)
	if e := s.endpoint.Load(); e != nil {
		return e.Poll(insist)
	}
	return 0
}

func TestBatchLeavesWithNoFurtherCall(t *testing.T) {
	s := new(progress)
	r := newRig(0, s)
	defer r.waiter.Stop()
	s.endpoint.Store(r.Endpoint)
	for range 2 {
		waittest.Settle(t, &s.polls)
		before := r.stream.written.Load()
		must(r.static.Put(span(0, kernel.Uint8, 8), ones(8)))
		waittest.Eventually(t, "the put to leave", func() bool { return r.stream.written.Load() > before })
	}
}

// More is sent than the receiver will keep, so later messages wait at the sender; all arrive in order.
func TestUnwantedMessagesSlowTheirSender(t *testing.T) {
	const messages, size = 100, 20 << 10
	sender, receiver := newPair(t)
	sender.stream.room = 1 << 30
	var sends []request.Request
	for tag := range messages {
		sends = append(sends, sender.Send(tagged(tag), 1, ones(size), wait.Reason{}))
	}
	converse(sender.rig, receiver.rig)
	assert.True(t, sends[0].Ready())
	assert.False(t, sends[messages-1].Ready())
	for tag := range messages {
		r := receiver.Receive(tagged(wire.AnyTag), room(size), wait.Reason{})
		converse(sender.rig, receiver.rig)
		require.True(t, r.Ready() && sends[tag].Ready())
		require.NoError(t, r.Wait())
		require.Equal(t, request.Status{Source: 1, Tag: tag, Bytes: size}, r.Status())
	}
	again := sender.Send(tagged(0), 1, ones(size), wait.Reason{})
	assert.True(t, again.Ready(), "the credit has come back")
}

func TestSenderThatIgnoresItsCreditFails(t *testing.T) {
	sender, receiver := newPair(t)
	sender.Send(tagged(0), 1, ones(20<<10), wait.Reason{})
	message := sender.take()
	for range 200 {
		receiver.feed(message)
	}
	require.NotNil(t, receiver.job.Failure())
	assert.Contains(t, receiver.job.Failure().Cause, "broke the protocol")
}

func TestRegionIsServedThoughItWasAskedForTooEarly(t *testing.T) {
	origin, target := newPair(t)
	port := origin.expose()
	get := func() error {
		ticket := must(port.Get(span(0, kernel.Uint8, 8), room(8)))
		converse(origin.rig, target.rig)
		return outcome(t, port.Request(ticket))
	}
	require.ErrorIs(t, get(), errs.RMARange)
	target.expose(&memory.Attachment{End: 8, Mem: make([]byte, 8), Guards: memory.Guards{new(memory.Guard)}})
	assert.NoError(t, get())
}

// The origin is on another host, and has yet to hear of the failure that made the target free its region.
func TestRegionFreedInAFailedJobGivesThatFailure(t *testing.T) {
	for name, use := range map[string]func(*wire.Port) error{
		"flush": func(p *wire.Port) error { must(p.Put(span(0, kernel.Uint8, 8), ones(8))); return p.Flush() },
		"fetch": func(p *wire.Port) error {
			_, err := p.Fetch(0, kernel.NoOp, kernel.Int64, kernel.Word{}, 0)
			return err
		},
		"lock":   func(p *wire.Port) error { return lock(p, true) },
		"unlock": func(p *wire.Port) error { return p.Unlock(true) },
		"query":  func(p *wire.Port) error { _, err := p.Query(0); return err },
	} {
		t.Run(name, func(t *testing.T) {
			origin, target := newPair(t)
			failure := host.Failure{Rank: 0, Status: 3, Cause: "a panic"}
			target.job.Fail(failure)
			target.Unregister(staticRegion)
			result := make(chan error, 1)
			origin.call(func() { result <- use(origin.static) })
			target.serveOnce(origin.take())
			origin.serveOnce(target.take())
			assert.Equal(t, &failure, origin.job.Failure())
			assert.ErrorIs(t, waittest.Receive(t, "the call", result), errs.ProcFailed)
		})
	}
}
