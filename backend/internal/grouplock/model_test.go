//go:build !race

package grouplock

// The model runs the real state and Manager. In place of lock.go and the backend's locks it has ranks that make one
// access to shared memory at a step, or one change under the mutex, and messages that arrive in order but at any time.

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const maxRanks, maxNodes, maxInFlight = 3, 2, 5

// flaw is a mistake that the search must find.
type flaw int

const (
	flawless flaw = iota
	looksBeforeCounting
	ignoresVersion
	believesCrossedReport
	noNestedLocks
	overtakesAtOnce
	neverOvertakes
	neverStandsAside
)

// scenario gives each rank a node and a program. A program's calls are A and a for LockAll and UnlockAll;
// X, S and u with a target for Lock, Lock(Shared) and Unlock; and ! and ? to raise a flag and to wait for it.
type scenario struct {
	homes    []int
	programs []string
	timers   bool // timeouts may end at any step; without them, none ever does
	givesUp  bool // rank 0 may give up a wait for the group lock, which ends its program
	flaw     flaw
}

// phase is where a rank is within a call.
type phase uint8

const (
	starting  phase = iota
	signed          // it has taken a free lock on its node, and has yet to look at the lease
	counting        // it is to add to its Holds
	counted         // it has, and has yet to look at the lease
	joining         // it is to try under the mutex
	queued          // it waits for the group lock
	entered         // it has the group lock, and waits for its target's
	aside           // it waits for its target's lock without the group lock
	returning       // it has its target's lock, and needs the group lock again
	leaving         // it has released its target's lock, and has yet to leave the group lock
)

// look is Lock.drain under way.
type look struct {
	step uint8 // 0 if there is none, 1 before the summary is read, and then 2 plus the next rank to look at
	mode Mode
	void bool
}

type modelRank struct {
	call     uint8
	phase    phase
	admitted bool
	holds    [2]int8
	late     [maxRanks]bool
	look     look

	all       bool // between LockAll and UnlockAll
	exclusive int8 // locks that Lock has returned
	turns     int8 // taken while the manager knew of rank 0's wait for the other mode
}

type target struct {
	readers int8
	writer  int8 // its rank plus 1
	signed  bool
}

type queue[T any] struct {
	items [maxInFlight]T
	n     uint8
}

func (q *queue[T]) push(item T) { q.items[q.n], q.n = item, q.n+1 }

func (q *queue[T]) pop() T {
	first, rest := q.items[0], queue[T]{n: q.n - 1}
	copy(rest.items[:], q.items[1:])
	*q = rest
	return first
}

type modelNode struct {
	state    state
	look     look // the leader's
	toReport bool
	orders   queue[Order]
	reports  queue[Report]
}

// world is one state of the search.
type world struct {
	ranks   [maxRanks]modelRank
	targets [maxRanks]target
	nodes   [maxNodes]modelNode
	turn    turn
	known   [maxNodes]Report
	flag    bool
	heard   bool // rank 0 is queued, and every message since has arrived
}

type model struct {
	scenario
	calls [][]string
	alone bool
	world
}

// change is Lock.update. It keeps counters from growing, by noting their changes in the ranks that compare them.
func (m *model) change(node int, now time.Duration, f func(*state)) {
	n := &m.nodes[node]
	before := n.state.report()
	n.state.change(m.alone, now, f)
	n.toReport = n.toReport || !m.alone && n.state.report() != before
	void := func(l *look) { l.void = l.void || l.step > 1 && n.state.version != 0 && m.flaw != ignoresVersion }
	void(&n.look)
	for i, home := range m.homes {
		if r := &m.ranks[i]; home == node {
			void(&r.look)
			r.admitted = r.admitted || r.phase == queued && n.state.batches[m.wanted(i)] != 0
		}
	}
	n.state.version, n.state.batches, n.state.since = 0, [2]uint32{}, 0
}

func (m *model) wanted(rank int) Mode {
	if m.calls[rank][m.ranks[rank].call] == "A" {
		return All
	}
	return Exclusive
}

// stepLook takes a step of Lock.drain.
func (m *model) stepLook(node int, l *look) {
	s := &m.nodes[node].state
	if l.step == 1 {
		if *l = (look{}); s.lease == closed {
			*l = look{step: 2, mode: s.mode}
		}
		return
	}
	for rank := int(l.step) - 2; rank < len(m.calls); rank++ {
		if m.homes[rank] == node {
			if l.step = uint8(rank) + 3; m.ranks[rank].holds[l.mode] > 0 || l.mode == Exclusive && m.targets[rank].signed {
				*l = look{}
			}
			return
		}
	}
	var version uint32
	if l.void {
		version--
	}
	*l = look{}
	m.change(node, 0, func(s *state) { s.drain(version) })
}

func (m *model) admits(rank int, mode Mode) bool {
	s := &m.nodes[m.homes[rank]].state
	return s.lease == open && s.mode == mode
}

// enterNested is Lock.enterNested.
func (m *model) enterNested(rank, key int) (entered bool) {
	r := &m.ranks[rank]
	early := r.holds[Exclusive]
	for i, t := range m.targets {
		if t.signed && int(t.writer) == rank+1 {
			early++
		}
		if r.late[i] {
			early--
		}
	}
	if early > 0 && m.flaw != noNestedLocks {
		m.change(m.homes[rank], 0, func(s *state) { entered = s.enter(Exclusive, true) })
	}
	if entered {
		r.holds[Exclusive]++
		r.late[key] = true
	}
	return entered
}

func (m *model) leave(rank int, mode Mode, key int) {
	r := &m.ranks[rank]
	r.holds[mode]--
	r.late[key], r.look.step = false, 1
}

// returns ends a rank's call, which has taken the group lock if it is LockAll or an exclusive Lock.
func (m *model) returns(rank int) {
	r := &m.ranks[rank]
	if kind := m.calls[rank][r.call][0]; kind == 'A' || kind == 'X' {
		if m.heard && r.exclusive == 0 && m.wanted(rank) != m.wanted(0) {
			r.turns++
		}
		if r.all = kind == 'A'; !r.all {
			r.exclusive++
		}
	}
	r.call, r.phase = r.call+1, starting
}

// stepRank takes a rank's next step, if it has one. With timeout it takes the step that only a timeout allows.
func (m *model) stepRank(rank int, timeout bool) {
	r, node := &m.ranks[rank], m.homes[rank]
	switch {
	case r.look.step > 0:
		m.stepLook(node, &r.look)
		return
	case int(r.call) == len(m.calls[rank]):
		return
	}
	call, key := m.calls[rank][r.call], 0
	if len(call) > 1 {
		key = int(call[1] - '0')
	}
	switch t := &m.targets[key]; {
	case timeout && r.phase == queued && m.alone:
		m.change(node, 0, func(s *state) { s.tick(0, m.overtakingTime()) })
		r.look.step = 1
	case timeout && r.phase == entered && call != "A" && m.nodes[node].state.lease == closed && m.flaw != neverStandsAside:
		m.leave(rank, Exclusive, key)
		r.phase = aside
	case timeout:
	case call[0] == 'A' || call[0] == 'X':
		m.stepLock(rank, key)
	case call[0] == 'S' && t.writer == 0:
		t.readers++
		m.returns(rank)
	case call == "a" || r.phase == leaving:
		mode := Exclusive
		if r.all {
			mode, r.all = All, false
		}
		m.leave(rank, mode, key)
		m.returns(rank)
	case call[0] == 'u' && t.readers > 0:
		t.readers--
		m.returns(rank)
	case call[0] == 'u':
		r.exclusive--
		if r.phase = leaving; t.signed {
			r.look.step = 1
			m.returns(rank)
		}
		*t = target{}
	case call == "!" || call == "?" && m.flag:
		m.flag = true
		m.returns(rank)
	}
}

func (m *model) overtakingTime() time.Duration {
	if m.flaw == neverOvertakes {
		return 0
	}
	return Standstill
}

// stepLock takes a step of LockAll, or of an exclusive Lock.
func (m *model) stepLock(rank, key int) {
	r, node, t, mode := &m.ranks[rank], m.homes[rank], &m.targets[key], m.wanted(rank)
	free := *t == target{}
	switch r.phase {
	case starting:
		if r.phase = counting; mode == Exclusive && free && m.homes[key] == node {
			*t, r.phase = target{writer: int8(rank + 1), signed: true}, signed
		} else if !m.admits(rank, mode) {
			r.phase = joining
		}
	case signed:
		if m.admits(rank, mode) {
			m.returns(rank)
		} else {
			*t, r.phase, r.look.step = target{}, joining, 1
		}
	case counting:
		r.holds[mode]++
		r.phase = counted
	case counted:
		if r.phase = entered; !m.admits(rank, mode) && m.flaw != looksBeforeCounting {
			m.leave(rank, mode, key)
			r.phase = joining
		}
	case joining:
		m.join(rank, key)
	case queued:
		if r.admitted {
			m.quit(rank)
		}
	case entered, aside:
		if mode == Exclusive && !free {
			return
		}
		if mode == Exclusive {
			t.writer = int8(rank + 1)
		}
		if r.phase == aside {
			r.phase = returning
		} else {
			m.returns(rank)
		}
	case returning:
		if m.admits(rank, mode) {
			r.holds[mode]++
		} else if !m.enterNested(rank, key) {
			*t, r.phase = target{}, joining
			return
		}
		m.returns(rank)
	case leaving:
	}
}

func (m *model) join(rank, key int) {
	r, mode := &m.ranks[rank], m.wanted(rank)
	if r.phase = entered; mode == Exclusive && m.enterNested(rank, key) {
		return
	}
	r.look.step = 1
	m.change(m.homes[rank], 0, func(s *state) {
		if s.enter(mode, m.flaw == overtakesAtOnce) {
			r.holds[mode]++
		} else {
			s.join(mode)
			r.phase = queued
		}
	})
}

// quit ends a rank's wait for the group lock, and its program too if it had not been let in.
func (m *model) quit(rank int) {
	r, mode := &m.ranks[rank], m.wanted(rank)
	var batch uint32
	if r.admitted {
		batch--
	}
	r.admitted, r.look.step = false, 1
	m.change(m.homes[rank], 0, func(s *state) {
		if s.quit(mode, batch) {
			r.holds[mode]++
			r.phase = entered
		} else {
			r.call, r.phase = uint8(len(m.calls[rank])), starting
		}
	})
}

// stepLeader takes an order, or else sends a report.
func (m *model) stepLeader(node int, takesOrder bool) {
	switch n := &m.nodes[node]; {
	case n.look.step > 0:
		m.stepLook(node, &n.look)
	case takesOrder && n.orders.n > 0:
		order := n.orders.pop()
		m.change(node, 0, func(s *state) { s.obey(order) })
		n.look.step, n.toReport = 1, true
		if order.Grant { // only differences between counts of grants matter
			n.state.grants, n.state.told.Grants = 0, 0
			m.known[node].Grants--
			for i := range n.reports.n {
				n.reports.items[i].Grants--
			}
		}
	case !takesOrder && n.toReport && n.reports.n < maxInFlight:
		n.toReport = false
		if report, isNew := n.state.news(); isNew {
			n.reports.push(report)
		}
	}
}

// stepManager takes a node's report, or with a time other than 0 is Tick.
func (m *model) stepManager(node int, now time.Duration) {
	manager := Manager{m.turn, m.known[:]}
	if reports := &m.nodes[node].reports; now == 0 && reports.n > 0 {
		report := reports.pop()
		if m.flaw == believesCrossedReport {
			report.Grants = m.known[node].Grants
		}
		manager.hear(node, report)
	}
	manager.decide(node, now, func(node int, o Order) { m.nodes[node].orders.push(o) })
	m.turn = manager.turn
}

// steps lists all that can happen. A step that is not possible changes nothing.
func (m *model) steps() (steps []func()) {
	add := func(when bool, step func()) {
		if when {
			steps = append(steps, step)
		}
	}
	for rank := range m.calls {
		add(true, func() { m.stepRank(rank, false) })
		add(m.timers, func() { m.stepRank(rank, true) })
	}
	add(m.givesUp, func() {
		if r := m.ranks[0]; r.phase == queued && r.look.step == 0 {
			m.quit(0)
		}
	})
	for node := range maxNodes {
		add(!m.alone, func() { m.stepLeader(node, true) })
		add(!m.alone, func() { m.stepLeader(node, false) })
		add(!m.alone, func() { m.stepManager(node, 0) })
	}
	add(!m.alone && m.timers, func() { m.stepManager(0, m.overtakingTime()) })
	return steps
}

func (m *model) quiet() bool {
	return !slices.ContainsFunc(m.nodes[:], func(n modelNode) bool { return n.toReport || n.orders.n+n.reports.n > 0 })
}

// breach says what is wrong with the present state, if anything.
func (m *model) breach() string {
	waits := m.ranks[0].phase == queued && !m.ranks[0].admitted && !m.timers
	m.heard = waits && (m.heard || m.quiet())
	var all, exclusive bool
	for i := range m.ranks {
		r := &m.ranks[i]
		if all, exclusive = all || r.all, exclusive || r.exclusive > 0; !m.heard {
			r.turns = 0
		} else if r.turns > 1 {
			return "starvation"
		}
	}
	if all && exclusive {
		return "conflict"
	}
	return ""
}

// finished reports whether every program has ended, and left no trace of a wait.
func (m *model) finished() bool {
	for rank, calls := range m.calls {
		if r := m.ranks[rank]; int(r.call) < len(calls) || r.look.step > 0 {
			return false
		}
	}
	return m.quiet() && m.turn.wanting == [2]int{} && !slices.ContainsFunc(m.nodes[:], func(n modelNode) bool {
		return n.state.lease == closed || n.state.waiting != [2]int32{} || n.state.admitted != 0
	})
}

// search visits every state of s. It returns the first breach that it meets,
// or "deadlock" if there is a state from which the programs can't end.
func search(s scenario) (breach string, states int) {
	m := &model{scenario: s, alone: slices.Max(s.homes) == 0}
	for _, program := range s.programs {
		m.calls = append(m.calls, strings.Fields(program))
	}
	steps, worlds, index := m.steps(), []world{{}}, map[world]int32{{}: 0}
	sources := [][]int32{nil} // by state, those that lead to it
	var canEnd []int32
	for from := int32(0); int(from) < len(worlds); from++ {
		if m.world = worlds[from]; m.finished() {
			canEnd = append(canEnd, from)
		}
		for _, step := range steps {
			if step(); m.world == worlds[from] {
				continue
			}
			if breach := m.breach(); breach != "" {
				return breach, len(worlds)
			}
			to, seen := index[m.world]
			if !seen {
				to = int32(len(worlds))
				index[m.world], worlds, sources = to, append(worlds, m.world), append(sources, nil)
			}
			sources[to], m.world = append(sources[to], from), worlds[from]
		}
	}
	ends := make([]bool, len(worlds))
	for len(canEnd) > 0 {
		last := canEnd[len(canEnd)-1]
		if canEnd = canEnd[:len(canEnd)-1]; !ends[last] {
			ends[last], canEnd = true, append(canEnd, sources[last]...)
		}
	}
	if slices.Contains(ends, false) {
		return "deadlock", len(worlds)
	}
	return "", len(worlds)
}

var (
	oneNode, twoNodes = []int{0, 0, 0}, []int{0, 1, 1}

	takingTurns = []string{"A a", "X1 u1 X1 u1", "X0 u0"}
	reversed    = []string{"X1 u1", "A a A a", "A a"}
	twoLocks    = []string{"A a", "X0 X1 u0 u1", "X1 u1"}
	// In these a holder waits for a rank that fairness keeps out.
	writersMeet  = []string{"A a", "X1 ? u1", "X2 u2 !"}
	readersMeet  = []string{"A ? a", "X1 u1", "A ! a"}
	behindShared = []string{"A ! a", "S0 ? u0", "X0 u0"}
)

var everyScenario = flag.Bool("every-scenario", false, "search the model's larger scenarios too")

func TestEveryInterleavingKeepsTheInvariant(t *testing.T) {
	scenarios := []scenario{
		{programs: twoLocks}, {programs: behindShared, timers: true},
		{programs: []string{"A a", "X1 u1 X1 u1"}, givesUp: true}, {programs: []string{"X1 u1", "A a A a"}, timers: true},
	}
	if *everyScenario {
		scenarios = append(scenarios,
			scenario{programs: takingTurns, givesUp: true}, scenario{programs: reversed, givesUp: true}, scenario{programs: twoLocks, timers: true},
			scenario{programs: writersMeet, timers: true}, scenario{programs: readersMeet, timers: true})
	}
	for _, homes := range [][]int{oneNode, twoNodes} {
		for _, s := range scenarios {
			s.homes = homes[:len(s.programs)]
			t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) {
				breach, states := search(s)
				require.Empty(t, breach)
				assert.Greater(t, states, 100)
				t.Log(states, "states")
			})
		}
	}
}

func TestSearchFindsEachFlaw(t *testing.T) {
	for _, c := range []struct {
		scenario
		want string
	}{
		{scenario{homes: oneNode, programs: reversed, flaw: looksBeforeCounting}, "conflict"},
		{scenario{homes: oneNode, programs: takingTurns, flaw: ignoresVersion}, "conflict"},
		{scenario{homes: twoNodes, programs: writersMeet, timers: true, flaw: believesCrossedReport}, "conflict"},
		{scenario{homes: oneNode[:2], programs: twoLocks[:2], flaw: noNestedLocks}, "deadlock"},
		{scenario{homes: oneNode, programs: takingTurns, flaw: overtakesAtOnce}, "starvation"},
		{scenario{homes: oneNode, programs: readersMeet, timers: true, flaw: neverOvertakes}, "deadlock"},
		{scenario{homes: oneNode, programs: behindShared, timers: true, flaw: neverStandsAside}, "deadlock"},
	} {
		breach, _ := search(c.scenario)
		assert.Equal(t, c.want, breach, "%+v", c.scenario)
	}
}

func TestOvertakingGrowsRarer(t *testing.T) {
	const ms = time.Millisecond
	for age, want := range map[time.Duration]time.Duration{
		0: 100 * ms, 100 * ms: 0, 149 * ms: 0, 150 * ms: 650 * ms, 1199 * ms: 0, 1200 * ms: 5200 * ms, -150 * ms: 650 * ms,
	} {
		assert.Equal(t, want, untilOvertaking(time.Hour, time.Hour+age), "at %v", age)
	}
}
