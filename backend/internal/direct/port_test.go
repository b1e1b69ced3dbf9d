package direct_test

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// hunt is how long a test looks for a bad interleaving.
const hunt = 50 * time.Millisecond

var one = kernel.Word{Lo: 1}

// target is memory with one guard.
type target struct {
	mem    []byte
	guards memory.Guards
	door   *wait.Door
	order  race.Annotator
}

func newTarget(words int) *target {
	return &target{
		mem: layout.BytesOf(make([]uint64, words)), guards: memory.Guards{new(memory.Guard)},
		door: wait.NewDoor(new(wait.Doorbell), false),
	}
}

// port is that of one more rank.
func (g *target) port(t *testing.T, stripe uint) *direct.Port {
	waiter := waittest.Start(t, wait.Config{Annotator: &g.order, FewPs: runtime.GOMAXPROCS(0) == 1}, waittest.Silence{})
	return direct.NewPort(&direct.Batch{Atomics: &memory.AtomicContext{Waiter: waiter, Stripe: stripe}}, g.door, g.guards, func() ([]byte, error) { return g.mem, nil })
}

// flushFast, addFast, store and load use a port as its callers do: the fast path first.
func flushFast(p *direct.Port) error {
	if direct.MappedOf(p).TryFlush() {
		return nil
	}
	return p.Flush()
}

func addFast(p *direct.Port, offset int) error {
	if a := direct.MappedOf(p).Holding(offset, 8); a != nil {
		if _, ok := direct.MappedOf(p).TryUpdate(a, offset, kernel.Sum, kernel.Uint64, 1, 0); ok {
			return nil
		}
	}
	_, err := p.Fetch(offset, kernel.Sum, kernel.Uint64, one, 0)
	return err
}

func store(p *direct.Port, offset int, value kernel.Word) error {
	_, err := p.Fetch(offset, kernel.Replace, kernel.Uint64, value, 0)
	return err
}

func load(p *direct.Port, offset int) (kernel.Word, error) {
	if word := direct.MappedOf(p).At(offset, 8); word != nil {
		return kernel.Load(word, 8), nil
	}
	value := []uint64{0}
	_, err := p.Get(span(offset, kernel.Uint64, 1), wordsData(value))
	return kernel.Word{Lo: value[0]}, err
}

func span(offset int, k kernel.Kind, n int) engine.Span {
	return engine.Span{Offset: offset, Shape: layout.Shape{Type: layout.Basic(k), Count: n}}
}

func wordsData(words []uint64) layout.Data {
	return layout.Data{Ptr: layout.BytesData(layout.BytesOf(words)).Ptr, Shape: span(0, kernel.Uint64, len(words)).Shape}
}

// repeat runs each function over and over, all at once, and returns how often they ran in all.
func repeat(t *testing.T, steps ...func() error) uint64 {
	var total atomic.Uint64
	var running sync.WaitGroup
	deadline := time.Now().Add(hunt)
	for _, step := range steps {
		running.Go(func() {
			for more := true; more; more = time.Now().Before(deadline) {
				for range 100 {
					if err := step(); err != nil {
						t.Error(err)
						return
					}
				}
				total.Add(100)
			}
		})
	}
	waittest.Finish(t, "the accumulates", running.Wait)
	return total.Load()
}

func TestNoAdditionIsLost(t *testing.T) {
	const fast, single, bulk = 0, 1, 8
	for name, c := range map[string]struct{ offset, first, second int }{
		"bulk against single":    {0, bulk, single},
		"bulk against fast path": {0, bulk, fast},
		"misaligned fast path":   {61, single, fast},
		"bulk against bulk":      {0, bulk, bulk},
		"single against single":  {0, single, single},
		"misaligned":             {61, single, single},
	} {
		t.Run(name, func(t *testing.T) {
			g := newTarget(32)
			adder := func(stripe uint, n int) func() error {
				port, ones := g.port(t, stripe), wordsData(slices.Repeat([]uint64{1}, n))
				return func() (err error) {
					switch n {
					case fast:
						err = addFast(port, c.offset)
					case single:
						_, err = port.Fetch(c.offset, kernel.Sum, kernel.Uint64, one, 0)
					default:
						_, err = port.Accumulate(span(c.offset, kernel.Uint64, n), kernel.Sum, ones, layout.Data{})
					}
					return err
				}
			}
			total := repeat(t, adder(0, c.first), adder(7, c.second))
			sum, err := load(g.port(t, 0), c.offset)
			require.NoError(t, err)
			assert.Equal(t, total, sum.Lo)
		})
	}
}

func TestWideElementsAreNeverTorn(t *testing.T) {
	g := newTarget(32)
	swapper := func(stripe uint) func() error {
		port, value := g.port(t, stripe), uint64(stripe)<<32
		return func() error {
			value++
			old, err := port.Fetch(56, kernel.Replace, kernel.Complex128, kernel.Word{Lo: value, Hi: value}, 0)
			if old.Lo != old.Hi {
				return assert.AnError
			}
			return err
		}
	}
	repeat(t, swapper(1), swapper(2))
}

// If two ranks each write, complete and then read, they never both read the old value.
func TestCompletionEndsWithAFence(t *testing.T) {
	if race.Enabled || runtime.GOMAXPROCS(0) == 1 {
		t.Skip("it takes two CPUs, and puts that race with gets")
	}
	for name, write := range map[string]func(p *direct.Port, offset int, value []uint64) error{
		"Flush": func(p *direct.Port, offset int, value []uint64) error {
			_, _ = p.Put(span(offset, kernel.Uint64, 1), wordsData(value))
			return p.Flush()
		},
		"fast path": func(p *direct.Port, offset int, value []uint64) error {
			_, _ = p.Put(span(offset, kernel.Uint64, 1), wordsData(value))
			return flushFast(p)
		},
		"Store": func(p *direct.Port, offset int, value []uint64) error {
			return store(p, offset, kernel.Word{Lo: value[0]})
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The rounds take milliseconds while both ranks have a CPU, which on a busy machine is seldom.
			const rounds, apart = 20_000, 256
			g, deadline := newTarget(2*apart/8), time.Now().Add(time.Second/2)
			var arrivals atomic.Uint64
			var stale [2][rounds]bool
			var reached [2]uint64
			var running sync.WaitGroup
			for rank := range 2 {
				port, value, cold := g.port(t, 0), make([]uint64, 1), bytes.Repeat([]byte{1}, 8<<20)
				running.Go(func() {
					defer arrivals.Add(2 * rounds) // lets the other run out
					for round := uint64(1); round < rounds && (round%16 != 0 || time.Now().Before(deadline)); round++ {
						for arrivals.Add(1); arrivals.Load() < 2*round; {
						}
						value[0], reached[rank] = round, round
						for i := range uint64(8) { // stores that miss the cache hold up the next one
							cold[(8*round+i)*(4096*37+64)%(8<<20)] = 0
						}
						err := write(port, rank*apart, value)
						other, _ := load(port, (1-rank)*apart)
						if stale[rank][round] = other.Lo < round; err != nil {
							t.Error(err)
						}
					}
				})
			}
			waittest.Finish(t, "the rounds", running.Wait)
			for round := range rounds {
				if stale[0][round] && stale[1][round] {
					t.Fatalf("in round %d neither rank saw the other's write", round)
				}
			}
			if n := min(reached[0], reached[1]); n < rounds/10 {
				t.Skipf("the machine is too busy to tell: the ranks met only %d times", n)
			}
		})
	}
}

// A wait on memory looks again by itself, so a second one, which does not, shows whether the owner was rung.
func TestWritesRingAnOwnerWhoWatches(t *testing.T) {
	g := newTarget(1)
	owner, port := waittest.Start(t, wait.Config{Door: g.door, Sleepy: true}, waittest.Silence{}), g.port(t, 0)
	require.NoError(t, store(port, 0, one)) // now the fast path knows the memory
	var over atomic.Bool
	watcher := waittest.Go(func() error { return owner.Until(wait.Reason{Mode: wait.OnMemory}, nil, over.Load) })
	waittest.Eventually(t, "the watcher", func() bool { return owner.HostWatchers.Load() == 1 })
	for name, write := range map[string]func() error{
		"Flush":          port.Flush,
		"the fast Flush": func() error { return flushFast(port) },
		"the fast Fetch": func() error { return addFast(port, 0) },
		"Store":          func() error { return store(port, 0, one) },
		"Fetch":          func() error { _, err := port.Fetch(0, kernel.Sum, kernel.Uint64, one, 0); return err },
	} {
		var written atomic.Bool
		var looks atomic.Int64
		sleeper := waittest.Go(func() error {
			return owner.Until(wait.Reason{}, nil, func() bool { defer looks.Add(1); return written.Load() })
		})
		waittest.Settle(t, &looks)
		written.Store(true)
		require.NoError(t, write())
		require.NoError(t, waittest.Receive(t, "the ring of "+name, sleeper))
	}
	over.Store(true)
	require.NoError(t, waittest.Receive(t, "the watcher", watcher))
}

func TestMappingLetsGoOfWhatIsDetached(t *testing.T) {
	for name, remove := range map[string]func(*memory.Table){
		"Remove": func(table *memory.Table) { table.Remove(0) },
		"Clear":  (*memory.Table).Clear,
	} {
		table, mem, waiter := new(memory.Table), make([]byte, 1024), waittest.New(wait.Config{})
		port := direct.NewDynamic(&direct.Batch{Atomics: &memory.AtomicContext{Waiter: waiter}}, waiter.Door, 0, table)
		table.Add(&memory.Attachment{End: len(mem), Mem: mem, Guards: memory.Guards{new(memory.Guard)}})
		_, err := port.Put(span(0, kernel.Uint64, 1), wordsData([]uint64{1}))
		require.NoError(t, err)
		attached := weak.Make(&mem[0])
		remove(table)
		runtime.GC()
		assert.Nil(t, attached.Value(), name)
		runtime.KeepAlive(port)
	}
}
