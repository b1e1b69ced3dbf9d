//go:build ofi && cgo && linux

package fabric

import (
	"bytes"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// framePort counts what a Port hands on, and moves nothing.
type framePort struct {
	engine.Port
	count int
}

func (r *framePort) Put(engine.Span, layout.Data) (engine.Ticket, error) { r.count++; return 0, nil }
func (r *framePort) Get(engine.Span, layout.Data) (engine.Ticket, error) { r.count++; return 0, nil }
func (*framePort) Complete(engine.Ticket) error                          { return nil }
func (*framePort) Push()                                                 {}
func (*framePort) FlushLocal() error                                     { return nil }
func (*framePort) Flush() error                                          { return nil }

// origin is rank 0, with a port on the memory of a rank 1 that makes no call.
type origin struct {
	*Port
	site
	idleOwner
	framePort framePort
	door      *wait.Door
	deadline  time.Time
	target    []byte
}

func (o *origin) Completed()            { o.door.WakeWaiters() }
func (o *origin) Arm()                  { o.c.Arm() }
func (*origin) Poll(bool) wait.Activity { return 0 } // so that the driver does it all
func (*origin) Unread() bool            { return false }
func (*origin) WakeReaders(bool)        {}
func (*origin) Tend()                   {}
func (*origin) Departed(int) bool       { return false }
func (o *origin) Err() error {
	if time.Now().After(o.deadline) {
		return errs.New(errs.Other, "the test is out of time")
	}
	return nil
}

func newOrigin(t *testing.T, size int, configure func(*Config)) *origin {
	o := &origin{door: wait.NewDoor(new(wait.Doorbell), false), deadline: time.Now().Add(testTimeout), target: make([]byte, size)}
	o.configure = func(config *Config) {
		config.Owner = o
		configure(config)
	}
	o.job(t, 2)
	part, err := o.transports[1].Expose(o.target, o)
	require.NoError(t, err)
	w := wait.New(wait.Config{Door: o.door, Job: o, Annotator: new(race.Annotator), Sleepy: true, HostWatchers: new(atomic.Int32)})
	o.Port = o.transports[0].NewPort(&o.framePort, w, 1, part)
	w.Start(o)
	t.Cleanup(w.Stop)
	return o
}

func asIs(*Config) {}

func span(offset int, p []byte) (engine.Span, layout.Data) {
	data := layout.BytesData(p)
	return engine.Span{Offset: offset, Shape: data.Shape}, data
}

func TestTransfers(t *testing.T) {
	for name, strict := range map[string]bool{"AsOffered": false, "Strict": true} {
		t.Run(name, func(t *testing.T) {
			const most = perPeer*maxPiece + 1
			o := newOrigin(t, most+8, func(config *Config) { config.Strict = strict })
			if onRig {
				assert.EqualValues(t, addressOf(o.target), o.part.Address, "verbs demands virtual addresses")
			}
			for _, n := range []int{MinTransfer, strictMessage, strictMessage + 1, maxPiece + 1, most} {
				want, got := transporttest.Bytes(n, n), make([]byte, n)
				_, err := o.Put(span(3, want))
				require.NoError(t, err)
				require.NoError(t, o.c.AwaitWrites(o.waiter, 1))
				require.True(t, bytes.Equal(want, o.target[3:3+n]), "%d bytes were not delivered", n)
				assert.Equal(t, []byte{0, 0}, []byte{o.target[2], o.target[3+n]})

				ticket, err := o.Get(span(3, got))
				require.NoError(t, err)
				r := o.Request(ticket)
				require.NoError(t, r.Wait())
				require.True(t, bytes.Equal(want, got), "%d bytes were not read", n)
			}
			assert.Zero(t, o.framePort.count)
			o.c.mu.Lock()
			defer o.c.mu.Unlock()
			assert.Len(t, o.c.held, 1, "more than the packets is still pinned")
		})
	}
}

func TestGoroutinesShareAPort(t *testing.T) {
	const goroutines, each = 4, 2 * contextsOfAKind * MinTransfer
	o := newOrigin(t, goroutines*each, asIs)
	var running sync.WaitGroup
	for g := range goroutines {
		running.Go(func() {
			want := transporttest.Bytes(g, each)
			for at := 0; at < each; at += MinTransfer {
				_, err := o.Put(span(g*each+at, want[at:at+MinTransfer]))
				assert.NoError(t, err)
			}
			assert.NoError(t, o.Flush())
			assert.True(t, bytes.Equal(want, o.target[g*each:][:each]))
		})
	}
	running.Wait()
}

func TestSmallAndScatteredDataAreRequests(t *testing.T) {
	o := newOrigin(t, 4*MinTransfer, asIs)
	vector, err := layout.Of[byte]().Vector(MinTransfer, 1, 2)
	require.NoError(t, err)
	scattered, err := layout.SliceOf(make([]byte, 2*MinTransfer)).As(1, vector).Data()
	require.NoError(t, err)
	at, data := span(0, make([]byte, MinTransfer))
	for _, move := range []func(engine.Span, layout.Data) (engine.Ticket, error){o.Put, o.Get} {
		o.framePort.count = 0
		_, errSmall := move(span(0, make([]byte, MinTransfer-1)))
		_, errHere := move(at, scattered)
		_, errThere := move(engine.Span{Shape: scattered.Shape}, data)
		assert.Equal(t, []error{nil, nil, nil}, []error{errSmall, errHere, errThere})
		assert.Equal(t, 3, o.framePort.count)
	}
}

func TestFailedTransfersAreErrors(t *testing.T) {
	for name, spoil := range map[string]func(*origin){
		"DeadPeer":     func(o *origin) { kill(o.transports[1]) },
		"Unregistered": func(o *origin) { o.transports[1].Drop(o.target, o) },
	} {
		t.Run(name, func(t *testing.T) {
			o := newOrigin(t, MinTransfer, impatient)
			put := func(value byte) error {
				ticket, err := o.Put(span(0, bytes.Repeat([]byte{value}, MinTransfer)))
				if err != nil {
					return err
				}
				return o.Complete(ticket)
			}
			require.NoError(t, put(1))
			spoil(o)
			require.ErrorIs(t, put(2), errs.ProcFailed)
			require.ErrorIs(t, put(3), errs.ProcFailed)
			assert.Equal(t, []int{1}, o.c.Ready(nil), "the job would not hear of it")
			assert.EqualValues(t, 1, o.target[0])
		})
	}
}

func TestPeerOfOnlyRMAMayLeave(t *testing.T) {
	o := newOrigin(t, MinTransfer, asIs)
	_, err := o.Put(span(0, make([]byte, MinTransfer)))
	require.NoError(t, err)
	require.NoError(t, o.FlushLocal())
	require.NoError(t, o.transports[1].Close())
	assert.Empty(t, o.c.Ready(nil), "no stream was open, so none has broken")
	assert.NoError(t, o.Flush())
}

func TestTransfersAllocateNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	o := newOrigin(t, MinTransfer, asIs)
	once, kept := make([]byte, MinTransfer), make([]byte, MinTransfer)
	o.c.Keep(kept, o)
	assert.Zero(t, testing.AllocsPerRun(50, func() {
		for _, mem := range [...][]byte{once, kept} {
			if _, err := o.Put(span(0, mem)); err != nil || o.Flush() != nil {
				t.Fatal("the put failed")
			}
		}
	}))
}

func TestWritesAreReadBack(t *testing.T) {
	o := newOrigin(t, MinTransfer, func(config *Config) { config.Strict = !onRig })
	mem := make([]byte, MinTransfer)
	mem[MinTransfer-1] = 42
	o.put(t, mem)
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	assert.Equal(t, []byte{42}, o.c.sink)
}

// put completes a put of mem, and checks that it has arrived.
func (o *origin) put(t *testing.T, mem []byte) {
	t.Helper()
	_, err := o.Put(span(0, mem))
	require.NoError(t, err)
	require.NoError(t, o.Flush())
	require.True(t, bytes.Equal(mem, o.target[:len(mem)]), "other bytes arrived")
}
