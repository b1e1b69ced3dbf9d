package wire_test

import (
	"bytes"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// Every rig takes itself for rank 0, and whatever is at the other end for rank 1.
const peer = 1

// stream is a transport to one peer, which the test plays.
type stream struct {
	in, out []byte
	room    int
	written atomic.Int64
}

func (s *stream) Write(_ int, head, body []byte, _ bool) (n int, err error) {
	for _, p := range [][]byte{head, body} {
		p = p[:min(len(p), s.room)]
		s.out, s.room, n = append(s.out, p...), s.room-len(p), n+len(p)
	}
	s.written.Add(int64(n))
	return n, nil
}

func (s *stream) Read(_ int, p []byte) (int, error) {
	n := copy(p, s.in)
	s.in = s.in[n:]
	return n, nil
}

func (s *stream) Ready(peers []int) []int {
	if s.Idle() {
		return peers
	}
	return append(peers, peer)
}

func (s *stream) Idle() bool   { return len(s.in) == 0 }
func (s *stream) Arm()         {}
func (s *stream) Close() error { return nil }

type job struct {
	waittest.Job
	failure atomic.Pointer[host.Failure]
	door    *wait.Door
}

func (j *job) Failure() *host.Failure { return j.failure.Load() }

func (j *job) Fail(f host.Failure) (first bool) {
	if first = j.failure.CompareAndSwap(nil, &f); first {
		j.Job.Fail(f.Err())
		j.door.WakeAll()
	}
	return first
}

// The arena holds all that a peer may touch, with margins that it may not. A
// static region comes first; in the dynamic one, offsets are those of the arena.
const (
	margin     = 64
	staticSize = 20 << 10 // a get of it is streamed
	piece      = 128
	touching   = margin + staticSize + margin // two attachments, and a third after a gap
	apart      = touching + 2*piece + margin
	buffers    = apart + piece + margin
	numBuffers = 8
	bufferSize = 64
	arenaSize  = buffers + numBuffers*(bufferSize+margin)
)

// margins lists where they start.
var margins = func() []int {
	starts := []int{0, touching - margin, apart - margin}
	for i := range numBuffers + 1 {
		starts = append(starts, buffers-margin+i*(bufferSize+margin))
	}
	return starts
}()

// rig is an endpoint with two regions. Only the test polls it.
type rig struct {
	*wire.Endpoint
	stream stream
	job    job
	waiter *wait.Waiter

	arena, fence    []byte
	buffersUsed     int
	lock            rwlock.Lock
	group           grouplock.Lock
	lockersWoken    int
	timed           bool // a poll has waited for a lock
	static, dynamic *wire.Port
}

// newRig fills the margins with fence. The caller stops the waiter.
func newRig(fence byte, traffic wait.Traffic) *rig {
	r := &rig{arena: make([]byte, arenaSize), fence: bytes.Repeat([]byte{fence}, margin)}
	for _, start := range margins {
		copy(r.arena[start:], r.fence)
	}
	r.stream.room = 256 << 10
	r.waiter = waittest.New(wait.Config{Job: &r.job.Job, Sleepy: true})
	r.job.door = r.waiter.Door
	r.group = grouplock.Lock{Shared: new(grouplock.Shared), Holds: new(grouplock.Holds), Node: groupNode{}, Waiter: r.waiter}
	r.Endpoint = wire.NewEndpoint(wire.Config{
		Size: 2, AtomicContext: &memory.AtomicContext{Waiter: r.waiter}, Job: &r.job,
		Local: new(stream), Network: &r.stream, IsLocal: func(int) bool { return false },
	})
	first, second := memory.Guards{new(memory.Guard)}, memory.Guards{new(memory.Guard)}
	attachment := func(start int, guards memory.Guards) *memory.Attachment {
		return &memory.Attachment{Start: start, End: start + piece, Mem: r.arena[start:][:piece], Guards: guards}
	}
	r.static = r.expose(&memory.Attachment{End: staticSize, Mem: r.arena[margin:][:staticSize], Guards: first})
	r.dynamic = r.expose(attachment(touching, first), attachment(touching+piece, second), attachment(apart, first))
	r.waiter.Start(traffic)
	return r
}

// expose returns a port on the same region of another rig.
func (r *rig) expose(attachments ...*memory.Attachment) *wire.Port {
	x := &wire.RegisteredRegion{Table: new(memory.Table), Space: shm.NewPrivateSpace(), Lock: &r.lock, WakeLockers: func() { r.lockersWoken++ }}
	x.Group = &r.group
	for _, a := range attachments {
		x.Table.Add(a)
	}
	return r.NewPort(peer, peer, r.Register(x))
}

// buffer is the next of those in the arena.
func (r *rig) buffer() []byte {
	r.buffersUsed++
	return r.arena[buffers+(r.buffersUsed-1)*(bufferSize+margin):][:bufferSize]
}

func (r *rig) marginsIntact() bool {
	for _, start := range margins {
		if !bytes.Equal(r.fence, r.arena[start:][:margin]) {
			return false
		}
	}
	return true
}

// feed has p arrive, and polls until it is served.
func (r *rig) feed(p []byte) {
	for r.stream.in = p; r.job.Failure() == nil; {
		activity := r.Poll(true)
		if r.timed = r.timed || activity&wait.Timed != 0; activity&^wait.Timed == 0 {
			break
		}
	}
}

// serveOnce is feed for a rig whose job has failed, or is about to.
func (r *rig) serveOnce(p []byte) {
	r.stream.in = p
	r.Poll(true)
}

// take returns what r has sent since the last call.
func (r *rig) take() (sent []byte) {
	r.feed(nil)
	r.Probe(wire.Envelope{}) // its lock waits out a goroutine that is still writing
	sent, r.stream.out = r.stream.out, nil
	return sent
}

// converse lets two rigs talk until neither has more to say, and returns all that a said.
func converse(a, b *rig) (said []byte) {
	for {
		fromA, fromB := a.take(), b.take()
		if len(fromA)+len(fromB) == 0 {
			return said
		}
		said = append(said, fromA...)
		b.feed(fromA)
		a.feed(fromB)
	}
}

func span(offset int, k kernel.Kind, n int) engine.Span {
	return engine.Span{Offset: offset, Shape: layout.Shape{Type: layout.Basic(k), Count: n}}
}

func derived(offset, count int, t *layout.Type) engine.Span {
	return engine.Span{Offset: offset, Shape: layout.Shape{Type: t, Count: count}}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ones(n int) layout.Data       { return layout.BytesData(bytes.Repeat([]byte{1}, n)) }
func room(n int) layout.Data       { return layout.BytesData(make([]byte, n)) }
func tagged(tag int) wire.Envelope { return wire.Envelope{Peer: peer, Tag: tag} }
