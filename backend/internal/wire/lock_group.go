package wire

// These frames carry the protocol of package grouplock. Nothing waits for one of them, so a Free can overtake it.

import (
	"time"

	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Self stands for the rank that is given an Address.
const Self = -1

// Address is a rank of the job, or Self, and the id under which that rank has registered a region.
type Address struct {
	Peer   int
	Region uint32
}

// groupState is a node's leader's part in a region's group lock.
type groupState struct {
	id      uint32 // of the region; 0 until the first prompt
	manager Address
	managed *managed // if this rank is the manager
}

type managed struct {
	grouplock.Manager
	leaders []Address // by the manager's number for their node
	numbers map[int]int
	timer   *time.Timer
	timeout wait.Timeout
}

// Prompt has a leader send its node's report to the manager. A leader can be prompted before
// its own call has learnt where the manager is, so the prompt says.
func (e *Endpoint) Prompt(leader, manager Address) {
	e.lock()
	defer e.unlock()
	if leader.Peer != Self {
		e.sendGroup(promptKind, leader, groupFrame{manager: manager.Peer, replyRegion: manager.Region})
	} else if r := e.regions.find(leader.Region); r != nil {
		r.id, r.manager = leader.Region, manager
		e.report(r)
	}
}

func (e *Endpoint) sendGroup(k kind, to Address, f groupFrame) {
	c := e.conn(to.Peer)
	f.kind, f.region = k, to.Region
	emit(c, f)
	c.pushUrgently()
}

func bit(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

func (e *Endpoint) report(r *RegisteredRegion) {
	switch news, isNew := r.Group.News(); {
	case !isNew:
	case r.manager.Peer == Self:
		e.hear(r, Address{Self, r.id}, news)
	default:
		wants := [2]uint8{bit(news.Wants[0]), bit(news.Wants[1])}
		e.sendGroup(reportKind, r.manager, groupFrame{replyRegion: r.id, grants: news.Grants, holds: bit(news.Holds), wants: wants})
	}
}

// hear gives a report to the region's manager, which this rank is.
func (e *Endpoint) hear(r *RegisteredRegion, from Address, news grouplock.Report) {
	if r.managed == nil {
		r.managed = &managed{numbers: map[int]int{}}
	}
	m := r.managed
	node, known := m.numbers[from.Peer]
	if !known {
		node = len(m.leaders)
		m.numbers[from.Peer], m.leaders = node, append(m.leaders, from)
	}
	m.Hear(node, news, e.sender(r))
	e.afterOrders(r)
}

func (e *Endpoint) sender(r *RegisteredRegion) func(node int, o grouplock.Order) {
	return func(node int, o grouplock.Order) {
		if leader := r.managed.leaders[node]; leader.Peer == Self {
			r.Group.Obey(o)
		} else {
			e.sendGroup(orderKind, leader, groupFrame{mode: uint8(o.Mode), grant: bit(o.Grant), recall: bit(o.Recall)})
		}
	}
}

// afterOrders sets the manager's timer, and reports what its orders have done to its own node.
func (e *Endpoint) afterOrders(r *RegisteredRegion) {
	m := r.managed
	m.stopTimer(e.waiter)
	after, needed := m.NextTick()
	if m.timeout.Set(e.waiter, needed); needed {
		var timer *time.Timer
		timer = time.AfterFunc(after, func() {
			defer e.waiter.Recover()
			e.lock()
			defer e.unlock()
			if m.timer == timer && !e.closed {
				m.Tick(e.sender(r))
				e.afterOrders(r)
			}
		})
		m.timer = timer
	}
	if r.manager.Peer == Self {
		e.report(r)
	}
}

func (m *managed) stopTimer(w *wait.Waiter) {
	if m != nil && m.timer != nil {
		m.timer.Stop()
		m.timeout.Set(w, false)
		m.timer = nil
	}
}

func (c *conn) serveGroup(f *groupFrame) error {
	e := c.e
	switch r := e.regions.find(f.region); {
	case r == nil:
		c.tellFailure()
	case f.kind == reportKind:
		wants := [2]bool{f.wants[0] != 0, f.wants[1] != 0}
		e.hear(r, Address{c.peer, f.replyRegion}, grouplock.Report{Grants: f.grants, Holds: f.holds != 0, Wants: wants})
	case f.kind == promptKind && Self <= f.manager && f.manager < e.config.Size:
		r.id, r.manager = f.region, Address{f.manager, f.replyRegion}
		e.report(r)
	case f.kind == orderKind && r.id != 0 && r.manager.Peer == c.peer && f.mode <= uint8(grouplock.Exclusive):
		r.Group.Obey(grouplock.Order{Mode: grouplock.Mode(f.mode), Grant: f.grant != 0, Recall: f.recall != 0})
		e.report(r)
	default:
		return violation("a frame of kind %d that the group lock of region %d can't take", f.kind, f.region)
	}
	return nil
}
