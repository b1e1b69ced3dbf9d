package check

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// races is the rule itself.
func races(earlier, later *record) bool {
	if earlier.done <= later.issued.at(earlier.issued.Rank) || !earlier.Mode.writes() && !later.Mode.writes() {
		return false
	}
	for a, b := range overlaps(earlier.Runs, later.Runs) {
		if !earlier.Mode.atomic() || !later.Mode.atomic() || earlier.kind != later.kind || (a.Start-b.Start)%later.kind.Size() != 0 {
			return true
		}
	}
	return false
}

const origins = 3

// model keeps every record beside a ledger, whose owner takes no part. Its two windows expose the same memory.
type model struct {
	*rand.Rand
	t         *testing.T
	ledger    *ledger
	parts     [2]part
	timelines [origins]timeline
	records   []record        // an id is the index of the window
	fetched   map[int]clock   // by record: what its origin knew once it had read
	opened    link            // the last entry before the second window's
	held      [origins]record // issued, and not yet entered
	elements  int
	kept      int  // how many of the last records the ledger must have
	exact     bool // it has dropped nothing
	late      bool // a rank may go on before it has learnt what it has read, as its other goroutines do
}

func newModel(t *testing.T, seed uint64, shared bool) *model {
	m := &model{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, fetched: map[int]clock{}, exact: true, late: seed%3 == 0}
	m.elements = []int{4, 40, 4000}[m.IntN(3)]
	m.ledger, m.parts = testLedger(shared), [2]part{{window: 1, base: 1 << 20}, {window: 2, base: 1 << 20}}
	if m.kept = m.ledger.capacity; seed%2 == 0 {
		m.ledger.capacity, m.kept, m.exact = 4*dropBatch, dropBatch, false
	}
	for rank := range m.timelines {
		m.timelines[rank].start(rank)
	}
	return m
}

func testLedger(shared bool) *ledger {
	if shared {
		return newLedger(make([]byte, sharedSize(origins+1)), origins, origins+1)
	}
	return newLedger(nil, origins, origins+1)
}

func (m *model) anyRank() *timeline { return &m.timelines[m.IntN(origins)] }

// element is mostly aligned and of one kind, so that atomics meet without a race too.
func (m *model) element() (run, kernel.Kind) {
	start, k := 8*m.IntN(m.elements), kernel.Int64
	if m.IntN(16) == 0 {
		start, k = start+4*m.IntN(2), []kernel.Kind{kernel.Int32, kernel.Int64}[m.IntN(2)]
	}
	return run{start, start + k.Size()}, k
}

func (m *model) draw(by *timeline, how mode) record {
	bytes, k := m.element()
	r := record{kind: k, issued: by.release(), releases: how.writes() || how == atomicRead && m.IntN(2) == 0}
	site := caller.Site{Call: "call", Place: fmt.Sprint(m.IntN(6))}
	r.access = access{By: call{site, r.issued.Rank}, Mode: how, Runs: []run{bytes}, id: m.Uint64N(2)}
	r.done, r.port = r.issued.Tick, r.id+1
	return r
}

func (m *model) operate() {
	by := m.anyRank()
	r := m.draw(by, mode(m.IntN(int(modes))))
	for i := range 1 + m.IntN(3) {
		if i > 0 {
			r.Runs = append(r.Runs, run{r.Runs[i-1].End + 4, r.Runs[i-1].End + 4 + r.kind.Size()})
		}
		r.Runs[i].End += r.kind.Size() * m.IntN(1<<m.IntN(10))
	}
	if !r.Mode.atomic() {
		r.done = by.release().Tick
	}
	_, found := m.ledger.enter(&m.parts[r.id], &r)
	m.judge(&r, found)
}

func (m *model) plain() {
	r := m.draw(m.anyRank(), []mode{read, write}[m.IntN(2)])
	m.judge(&r, m.ledger.enterElement(&m.parts[r.id], &r, nil, false))
}

func (m *model) fetch() {
	by := m.anyRank()
	r := m.draw(by, []mode{atomicRead, atomicWrite}[m.IntN(2)])
	if m.late && m.IntN(2) == 0 { // the records of a rank's goroutines pass each other
		held := &m.held[r.issued.Rank]
		if r, *held = *held, r; r.Runs == nil {
			return
		}
	}
	reading := reader{now: r.issued}
	m.judge(&r, m.ledger.enterElement(&m.parts[r.id], &r, &reading, m.IntN(8) == 0))
	m.fetched[len(m.records)-1] = m.learn(by, r.Runs[0], &reading)
}

func (m *model) read() {
	by := m.anyRank()
	bytes, _ := m.element()
	reading := reader{now: by.current()}
	m.ledger.read(appendShifted(nil, []run{bytes}, m.parts[0].base)[0], &reading)
	m.learn(by, bytes, &reading)
}

// free drops the second window, and opens it anew. What its records have released stays.
func (m *model) free() {
	m.ledger.dropWindow(m.parts[1].window, m.opened)
	m.opened = m.ledger.newest
	for i := range m.records {
		if r := &m.records[i]; r.id == 1 {
			r.done, m.exact = 0, false
		}
	}
}

func (m *model) judge(r *record, found *rival) {
	isFound := func(earlier record) bool {
		return races(&earlier, r) && earlier.By == found.by && earlier.Mode == found.mode && overlap(earlier.Runs, []run{found.bytes})
	}
	if found != nil {
		require.True(m.t, slices.ContainsFunc(m.records, isFound), "%+v has no race with %+v", r, found)
	} else if !m.late {
		recent := m.records[max(len(m.records)-m.kept, 0):]
		require.False(m.t, slices.ContainsFunc(recent, func(earlier record) bool { return races(&earlier, r) }), "%+v has a race", r)
	}
	m.records = append(m.records, *r)
}

// learn returns what the reader then knows. It must follow the issue of each writer, and may follow no more than what those had read.
func (m *model) learn(by *timeline, bytes run, r *reader) clock {
	least := by.current().clock()
	most, got := least, least.join(r.learnt)
	for i := range m.records {
		if earlier := &m.records[i]; earlier.releases && overlap(earlier.Runs, []run{bytes}) {
			least, most = least.join(earlier.issued.clock()), most.join(earlier.issued.clock()).join(m.fetched[i])
		}
	}
	require.True(m.t, got.covers(least) && (most.covers(got) || !m.exact), "%v is not from %v to %v", got, least, most)
	if !m.late || m.IntN(2) == 0 {
		by.learn(r.learnt)
	}
	return got
}

func TestALedgerFindsTheRacesAndTeachesTheClocksThatItsRecordsDo(t *testing.T) {
	for seed := range uint64(96) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newModel(t, seed, seed%4 < 2)
			synchronise := func() { m.anyRank().learn(m.anyRank().release().clock()) }
			steps := []func(){m.operate, m.plain, m.fetch, m.fetch, m.fetch, m.read, synchronise}
			for i := range 1000 {
				if steps[m.IntN(len(steps))](); i >= 700 && i%100 == 0 {
					m.free()
				}
			}
		})
	}
}

// put enters a put by a rank that follows nobody.
func put(l *ledger, rank int, place string, runs ...run) *rival {
	a := access{By: call{caller.Site{Call: "win.Put", Place: place}, rank}, Mode: write, Runs: runs}
	_, found := l.enter(&part{}, &record{access: a, issued: stamp{Rank: rank, Tick: 1}, done: 1, releases: true})
	return found
}

func strided(start, n int) []run {
	runs := make([]run, n)
	for i := range runs {
		runs[i] = run{start + 2*i, start + 2*i + 1}
	}
	return runs
}

func TestALedgerKeepsTheRunsOfItsLatestRecords(t *testing.T) {
	const size, apart = maxRuns / 5, 1 << 30
	for _, shared := range []bool{false, true} {
		l := testLedger(shared)
		for i := range 12 {
			require.Nil(t, put(l, 0, "strided", strided(i*apart, size)...))
			for earlier := max(i-2, 0); earlier <= i; earlier++ {
				last := earlier*apart + 2*(size-1-i)
				require.Nil(t, put(l, 1, "between", run{last - 1, last}))
				require.Equal(t, run{last, last + 1}, put(l, 1, "on", run{last, last + 1}).bytes)
			}
		}
		assert.Nil(t, put(l, 1, "forgotten", run{0, 1}))
		assert.LessOrEqual(t, len(l.runs), maxRuns)
	}
}

func TestAReadFollowsTheRunsForWhichALedgerHasNoRoom(t *testing.T) {
	l, runs := testLedger(true), strided(0, maxRuns+1)
	require.Nil(t, put(l, 0, "strided", runs...))
	assert.NotNil(t, put(l, 1, "first", runs[0]))
	r := reader{now: stamp{Rank: 2}}
	l.read(runs[maxRuns], &r)
	assert.EqualValues(t, 1, r.learnt.at(0))
}

func TestARaceIsFoundWithASiteForWhichALedgerHasNoRoom(t *testing.T) {
	l := testLedger(true)
	for i, text := range []string{"a", "b", "c"} {
		require.Nil(t, put(l, 0, strings.Repeat(text, sitesSize*2/5), run{i, i + 1}))
	}
	assert.Equal(t, strings.Repeat("b", sitesSize*2/5), put(l, 1, "", run{1, 2}).by.Place)
	assert.Equal(t, "an operation by rank 0 at an unknown place", put(l, 1, "", run{2, 3}).by.String())
}

// atomicBy is the record of an atomic on the first word, by a rank that follows nobody.
func atomicBy(rank int, how mode) *record {
	a := access{By: call{Rank: rank}, Mode: how, Runs: []run{{0, 8}}}
	return &record{access: a, kind: kernel.Int64, issued: stamp{Rank: rank, Tick: 1}, done: 1, port: 1, releases: true}
}

// Rank 2 has read the word between rank 0's two records, and before rank 1's.
func TestALedgerKeepsAnAtomicThatCameBetweenTheRecordsOfASwap(t *testing.T) {
	l := testLedger(false)
	for i, r := range []*record{atomicBy(0, atomicRead), atomicBy(1, atomicWrite), atomicBy(0, atomicWrite)} {
		require.Nil(t, l.enterElement(&part{}, r, &reader{now: r.issued}, i == 2))
	}
	get := atomicBy(2, read)
	get.issued.Known = clock{1}
	_, found := l.enter(&part{}, get)
	assert.Equal(t, 1, found.by.Rank)
}

// The first goroutine has issued its atomic before the rank learnt a clock, and enters it after the second's.
func TestALedgerKeepsTheClockOfAGoroutineThatAnotherPasses(t *testing.T) {
	for _, shared := range []bool{false, true} {
		l, first, second := testLedger(shared), atomicBy(0, atomicWrite), atomicBy(0, atomicWrite)
		second.issued, second.done = stamp{clock{0, 7}, 0, 2}, 2
		l.enterElement(&part{}, second, &reader{now: second.issued}, false)
		l.enterElement(&part{}, first, &reader{now: first.issued}, false)
		r := reader{now: stamp{Rank: 2}}
		l.read(run{0, 8}, &r)
		assert.Equal(t, clock{2, 7, 0, 0}, r.learnt)
	}
}

func TestALedgerKeepsTheClockOfAnEntryThatItMoves(t *testing.T) {
	for _, shared := range []bool{false, true} {
		l, first, second := testLedger(shared), atomicBy(0, atomicWrite), atomicBy(1, atomicWrite)
		l.enterElement(&part{}, first, &reader{now: first.issued}, false)
		l.enterElement(&part{}, second, &reader{now: second.issued}, false)
		for i := range l.capacity / 2 {
			put(l, 2, "elsewhere", run{8 + i, 9 + i})
		}
		l.enter(&part{}, second)
		r := reader{now: stamp{Rank: 2}}
		l.read(run{0, 8}, &r)
		assert.Equal(t, clock{1, 1, 0, 0}, r.learnt)
	}
}

func TestEntriesOnTheHeapShareTheirOriginsClock(t *testing.T) {
	const ranks = 4096
	l, issued := newLedger(nil, 0, ranks), stamp{Known: slices.Repeat(clock{1}, ranks), Rank: 1, Tick: 2}
	for i := range 3 {
		l.enter(&part{}, &record{access: access{Mode: write, Runs: []run{{i, i + 1}}}, issued: issued, done: 2, port: 1})
		assert.Same(t, &issued.Known[0], &l.known(l.newest)[0])
	}
}

func TestAnEntryFillsTwoCacheLines(t *testing.T) {
	assert.EqualValues(t, [2]uintptr{64, 128}, [2]uintptr{unsafe.Offsetof(entry{}.source), unsafe.Sizeof(entry{})})
}
