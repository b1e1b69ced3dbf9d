package grouplock

import "time"

// Manager grants and recalls the leases of one window. It is not safe for concurrent use.
// Nodes are numbered from 0, in the order in which it first hears of them.
type Manager struct {
	turn
	nodes []Report
}

// turn is the sum of the nodes' reports, so that one report takes constant time unless it changes the turn.
type turn struct {
	mode      Mode
	holders   int
	wanting   [2]int // by mode
	contested bool   // the other mode is wanted, and every lease has been recalled
	since     time.Duration
}

// Hear takes a node's report, and calls send for each order that follows from it. Send must not call m.
func (m *Manager) Hear(node int, r Report, send func(node int, o Order)) {
	m.hear(node, r)
	m.decide(node, wallClock(), send)
}

// Tick lets waiters overtake. It is to be called at the time that NextTick has given, or any time later, unless Hear comes first.
func (m *Manager) Tick(send func(node int, o Order)) { m.decide(0, m.since+Standstill, send) }

// NextTick says when Tick is next needed, if it is.
func (m *Manager) NextTick() (after time.Duration, needed bool) {
	if m.wanting[m.mode] == 0 {
		return 0, false
	}
	return untilOvertaking(m.since, wallClock()), true
}

func (m *Manager) hear(node int, r Report) {
	if node == len(m.nodes) {
		m.nodes = append(m.nodes, Report{})
	}
	if known := m.nodes[node]; r.Grants != known.Grants { // the report has crossed a grant
		r.granted(m.mode)
		r.Grants = known.Grants
	}
	m.record(node, r)
}

func (m *Manager) record(node int, r Report) {
	m.count(m.nodes[node], -1)
	m.nodes[node] = r
	m.count(r, 1)
}

func (t *turn) count(r Report, delta int) {
	if r.Holds {
		t.holders += delta
	}
	for mode, wants := range r.Wants {
		if wants {
			t.wanting[mode] += delta
		}
	}
}

// decide sends the orders that are due. It looks for waiters from the node first on, which is mostly the only one.
func (m *Manager) decide(first int, now time.Duration, send func(node int, o Order)) {
	begins := m.holders == 0
	if begins && m.wanting[m.mode.other()] > 0 {
		m.mode, m.contested = m.mode.other(), false
	}
	contested := m.wanting[m.mode.other()] > 0
	if contested && !m.contested {
		m.since = now
		for node, r := range m.nodes {
			if r.Holds {
				send(node, Order{Recall: true})
			}
		}
	}
	if m.contested = contested; contested && !begins && untilOvertaking(m.since, now) > 0 {
		return
	}
	for node := first; m.wanting[m.mode] > 0; node = (node + 1) % len(m.nodes) {
		if r := m.nodes[node]; r.Wants[m.mode] {
			r.granted(m.mode)
			m.record(node, r)
			send(node, Order{Mode: m.mode, Grant: true, Recall: contested})
		}
	}
}
