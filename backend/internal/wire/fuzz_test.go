package wire_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

const (
	firstTag, secondTag, rendezvousTag, unwantedTag = 1, 2, 3, 4
	tooLongForEager                                 = 33 << 10
)

var longMessage = ones(tooLongForEager)

// party is a rig with operations, messages and a call outstanding, so that replies have something to hit.
type party struct {
	*rig
	calls sync.WaitGroup
	gate  gate
}

// gate holds back whoever polls. A call that ended as soon as it had its reply
// would free its handle at a time of its own, and change what later frames say.
type gate struct {
	waittest.Silence
	held atomic.Int32
	open chan struct{}
}

func (g *gate) Poll(bool) wait.Activity {
	g.held.Add(1)
	<-g.open
	return 0
}

func newIdleParty(fence byte) *party { return &party{rig: newRig(fence, waittest.Silence{})} }

func newBusyParty(fence byte) *party {
	s := &party{gate: gate{open: make(chan struct{})}}
	s.rig = newRig(fence, &s.gate)
	s.call(func() { _, _ = s.static.Query(0) })
	for s.gate.held.Load() < 2 { // the call and the progress goroutine
		runtime.Gosched()
	}
	scattered := layout.Data{Ptr: layout.BytesData(s.buffer()).Ptr, Shape: derived(0, 1, everyOther).Shape}
	must(s.static.Get(span(0, kernel.Uint8, bufferSize), layout.BytesData(s.buffer())))
	must(s.static.Accumulate(span(0, kernel.Uint32, 8), kernel.Sum, ones(8), scattered))
	must(s.static.Update(0, kernel.Sum, kernel.Uint64, kernel.Word{}, 0, layout.BytesData(s.buffer()[bufferSize-8:]).Ptr))
	must(s.dynamic.Get(span(0, kernel.Uint8, bufferSize), layout.BytesData(s.buffer()))) // out of range
	must(s.static.Put(span(0, kernel.Uint8, 8), ones(8)))
	s.static.Push()
	s.Receive(tagged(firstTag), layout.BytesData(s.buffer()), wait.Reason{})
	s.Receive(wire.Envelope{Peer: wire.AnyPeer, Tag: secondTag}, layout.BytesData(s.buffer()), wait.Reason{})
	s.Send(tagged(rendezvousTag), 0, longMessage, wait.Reason{})
	return s
}

// call starts something that waits for the peer, and returns once it has sent its frame.
func (s *party) call(f func()) {
	before := s.stream.written.Load()
	s.calls.Go(f)
	for s.stream.written.Load() == before {
		runtime.Gosched()
	}
}

func (s *party) close() {
	s.job.Job.Fail(errors.New("the test is over"))
	if s.gate.open != nil {
		close(s.gate.open)
	}
	s.waiter.Door.WakeWaiters()
	s.calls.Wait()
	s.waiter.Stop()
}

var (
	everyOther = must(layout.Basic(kernel.Uint32).Vector(8, 1, 2))
	overTheGap = must(layout.Basic(kernel.Uint64).Hvector(2, 2, apart-touching))
	nested     = must(must(everyOther.Indexed([]int{1, 2}, []int{3, 0})).Resized(0, -8))
	mixed      = must(layout.Struct([]int{1, 2}, []int{0, 8}, []*layout.Type{layout.Basic(kernel.Int8), layout.Basic(kernel.Float64)}))
)

// conversations have between them every kind of frame but the two that end a lease.
var conversations = []func(p *party){
	func(*party) {}, // just the replies
	func(p *party) {
		must(p.static.Put(span(staticSize-9, kernel.Uint8, 9), ones(9)))
		must(p.static.Put(derived(5, 2, mixed), ones(34)))
		must(p.dynamic.Put(derived(touching, 1, overTheGap), ones(32)))
		p.dynamic.Push()
	},
	func(p *party) { must(p.static.Put(span(staticSize-2100, kernel.Uint8, 2100), ones(2100))) },
	func(p *party) {
		must(p.static.Get(span(0, kernel.Uint8, staticSize), room(staticSize)))
		must(p.static.Get(derived(0, 2, nested), room(192)))
		must(p.dynamic.Get(span(touching, kernel.Uint8, 2*piece), room(2*piece)))
		must(p.dynamic.Get(span(apart, kernel.Uint8, piece+1), room(piece+1)))
	},
	func(p *party) {
		must(p.static.Accumulate(derived(1, 1, everyOther), kernel.Max, ones(32), room(32)))
		must(p.static.Accumulate(span(staticSize-32, kernel.Complex128, 2), kernel.Prod, ones(32), layout.Data{}))
		must(p.dynamic.Accumulate(span(touching+piece-8, kernel.Int64, 4), kernel.Bxor, ones(16), room(32)))
	},
	func(p *party) {
		must(p.static.Update(staticSize-8, kernel.CompareSwap, kernel.Int64, kernel.Word{Lo: 1}, 0, room(8).Ptr))
		must(p.dynamic.Update(apart+piece-16, kernel.MinLoc, kernel.PairInt64, kernel.Word{Lo: 1, Hi: 2}, 0, nil))
	},
	func(p *party) {
		p.Send(tagged(firstTag), 1, ones(bufferSize+1), wait.Reason{})
		p.Send(tagged(secondTag), 1, longMessage, wait.Reason{})
		p.Send(tagged(unwantedTag), 1, ones(3), wait.Reason{})
		p.Send(tagged(unwantedTag), 1, longMessage, wait.Reason{})
		p.Notify(tagged(unwantedTag), 1)
		p.Receive(tagged(rendezvousTag), room(100), wait.Reason{})
	},
	func(p *party) {
		p.call(func() { _ = lock(p.static, true) })
		p.call(func() { _, _ = p.dynamic.Contended(context.Background()) })
		p.call(func() { _ = p.static.Unlock(true) })
		p.call(func() { _, _ = p.dynamic.Query(apart) })
		p.Departed(peer)
	},
	func(p *party) {
		for range 3 { // the last asks for a lease
			p.call(func() { _ = lock(p.static, false) })
		}
		p.Contend(peer, staticRegion)
		p.static.GiveBack()
	},
	func(p *party) {
		leader := wire.Address{Peer: wire.Self, Region: staticRegion}
		p.group.Node = groupNode{func() { p.Prompt(leader, wire.Address{Peer: peer, Region: staticRegion}) }}
		p.call(func() { _ = p.group.Enter(context.Background(), grouplock.All, 0) })
		p.Prompt(wire.Address{Peer: peer, Region: staticRegion}, leader)
	},
	func(p *party) {
		p.Notify(tagged(unwantedTag), 1) // opens the stream
		p.job.Fail(host.Failure{Rank: 1, Status: 3, Cause: "a panic"})
		p.SpreadFailure()
	},
}

// record is what a real peer sends to a party.
func record(t testing.TB, conversation func(*party)) []byte {
	s, p := newBusyParty(0), newIdleParty(0)
	defer s.close()
	defer p.close()
	conversation(p)
	said := converse(p.rig, s.rig)
	require.NotEmpty(t, said)
	require.Equal(t, p.job.Failure(), s.job.Failure())
	return said
}

// serve feeds input in fragments of the sizes in cuts, in turn; 0 stands for all the rest.
func serve(t *testing.T, fence byte, input, cuts []byte) *rig {
	s := newBusyParty(fence)
	for i := 0; len(input) > 0; i++ {
		n := len(input)
		if len(cuts) > 0 && cuts[i%len(cuts)] != 0 {
			n = min(n, int(cuts[i%len(cuts)]))
		}
		s.feed(input[:n])
		input = input[n:]
	}
	s.Receive(wire.Envelope{Peer: wire.AnyPeer, Tag: wire.AnyTag}, layout.BytesData(s.buffer()), wait.Reason{})
	s.close()
	if !s.marginsIntact() {
		t.Fatal("a byte outside every region and buffer was written")
	}
	for _, start := range margins {
		clear(s.arena[start:][:margin])
	}
	return s.rig
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// FuzzServe runs each input twice, with different bytes in the margins. A read of one shows as a difference.
func FuzzServe(f *testing.F) {
	for _, conversation := range conversations {
		said := record(f, conversation)
		f.Add(said, []byte{})
		f.Add(said, []byte{1, 39, 7, 41})
	}
	f.Fuzz(func(t *testing.T, input, cuts []byte) {
		watchdog := time.AfterFunc(waittest.Timeout/4, func() { panic("the endpoint hangs") })
		defer watchdog.Stop()
		before := allocated()
		first, second := serve(t, 0x55, input, cuts), serve(t, 0xaa, input, cuts)
		// A frame can ask for a reply of 64 KiB, which a growing batch copies a few times.
		if used, limit := allocated()-before, uint64(8<<20+len(input)<<15); used > limit {
			t.Fatalf("%d bytes of input made the endpoint allocate %d", len(input), used)
		}
		if first.timed || second.timed {
			return // the clock has a say in the replies
		}
		if !bytes.Equal(first.stream.out, second.stream.out) || !bytes.Equal(first.arena, second.arena) {
			t.Fatal("a byte outside every region was read")
		}
	})
}
