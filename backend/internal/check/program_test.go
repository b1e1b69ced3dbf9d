package check_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestMain(m *testing.M) {
	if err := cmp.Or(os.Setenv("ORIEL_CHECK", "1"), flag.Set("rapid.seed", "1")); err != nil {
		panic(err)
	}
	m.Run()
}

const (
	ranks, words = 3, 16
	poisoned     = int64(-0x2424242424242425) // 0xDBDBDBDBDBDBDBDB
)

var deadline = ranktest.Deadline(30 * time.Second)

// program is one rank's run of a wrong program, or of its corrected twin. Its window has words int64s on each rank.
type program struct {
	*win.Win
	t     *ranktest.T
	world *mpi.Comm
	rank  int
	mem   []int64
	wrong bool

	reports []error
	places  []string // that this rank's report must name
}

func start(t *ranktest.T, world *mpi.Comm, wrong bool) *program {
	w, mem, err := win.AllocateOf[int64](words, nil, world)
	require.NoError(t, err)
	return &program{Win: w, t: t, world: world, rank: world.Rank(), mem: mem, wrong: wrong}
}

// ok is for a call that must succeed even in a wrong program.
func (p *program) ok(err error) { require.NoError(p.t, err) }

// culprit is ok for a call that the report must name.
func (p *program) culprit(err error) {
	p.ok(err)
	_, file, line, _ := runtime.Caller(1)
	p.places = append(p.places, fmt.Sprintf("%s:%d", file, line))
}

// reporter is for the call that must report.
func (p *program) reporter(err error) {
	if err != nil {
		p.reports = append(p.reports, err)
	}
}

// fix is the line that the twin has and the wrong program lacks.
func (p *program) fix(line func() error) {
	if !p.wrong {
		p.ok(line())
	}
}

func (p *program) flush(rank int) func() error { return func() error { return p.Flush(rank) } }
func (p *program) flushLocal(rank int) func() error {
	return func() error { return p.FlushLocal(rank) }
}

// locked runs body on rank 0 with a lock on rank 1.
func (p *program) locked(body func()) {
	if p.rank == 0 {
		p.ok(p.Lock(1, epoch.Shared))
		body()
		p.reporter(p.Unlock(1))
	}
}

// fenced runs each rank's body in one fence epoch.
func (p *program) fenced(bodies ...func()) {
	p.ok(p.Fence())
	if p.rank < len(bodies) {
		bodies[p.rank]()
	}
	p.reporter(p.Fence())
}

// posted runs the bodies of ranks 0 and 1 in an epoch of rank 2's Post.
func (p *program) posted(a epoch.Assert, bodies ...func()) {
	if p.rank == 2 {
		p.ok(p.Post(p.group(0, 1), a))
		p.reporter(p.Wait())
		return
	}
	p.ok(p.Start(p.group(2)))
	bodies[p.rank]()
	p.reporter(p.Complete())
}

func (p *program) group(members ...int) mpi.Group {
	g, err := p.Group().Incl(members...)
	p.ok(err)
	return g
}

func (p *program) everyOther(count int) mpi.Datatype {
	vector, err := mpi.Int64.Vector(count, 1, 2)
	p.ok(err)
	return vector
}

func pick[T any](p *program, wrong, right T) T {
	if p.wrong {
		return wrong
	}
	return right
}

// unseen and storeUnseen are for accesses that race on purpose, which the race detector is to let pass.
//
//go:norace
//go:noinline
func unseen(words []int64) (values []int64) {
	for _, word := range words { //nolint:staticcheck // The detector would see a copy of the whole.
		values = append(values, word)
	}
	return values
}

//go:norace
//go:noinline
func storeUnseen(word *int64, value int64) { *word = value }

func values(v ...int64) mpi.Buffer { return mpi.Buf(v) }

// mistake is a program that has a twin.
type mistake struct {
	name   string
	body   func(p *program)
	class  error
	ranks  []int  // that get the report
	report string // a regular expression, in which @ is a place in the tests
}

func (m mistake) check(t *ranktest.T, world *mpi.Comm) {
	twin := start(t, world, false)
	m.body(twin)
	assert.Empty(t, twin.reports, "the twin of %s", m.name)
	twin.ok(twin.Free())

	p := start(t, world, true)
	m.body(p)
	m.checkReport(p)

	// The epoch is closed, and the fault forgotten.
	p.ok(p.Fence())
	p.ok(p.Put(values(77), (p.rank+1)%ranks, words-1))
	p.ok(p.Fence())
	assert.EqualValues(t, 77, p.mem[words-1], "after %s", m.name)
	p.ok(p.Free())
}

func (m mistake) checkReport(p *program) {
	if !slices.Contains(m.ranks, p.rank) {
		assert.Empty(p.t, p.reports, m.name)
		return
	}
	require.Len(p.t, p.reports, 1, m.name)
	report := p.reports[0]
	assert.ErrorIs(p.t, report, m.class, m.name)
	assert.Regexp(p.t, strings.ReplaceAll(m.report, "@", `at \S+_test\.go:\d+`), report.Error(), m.name)
	for _, place := range p.places {
		assert.ErrorContains(p.t, report, place, m.name)
	}
}
