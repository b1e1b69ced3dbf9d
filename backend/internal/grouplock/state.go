package grouplock

import "time"

// Mode is the way in which the group lock is held. Holders in one mode keep out those in the other.
type Mode uint8

// The modes.
const (
	All Mode = iota
	Exclusive
)

func (m Mode) other() Mode { return m ^ 1 }

const (
	// Standstill is how long a wait must have lasted before it is suspected of being part of a cycle.
	Standstill = 100 * time.Millisecond
	// BackOff is how many times as long each further suspicion takes.
	BackOff = 8
)

// untilOvertaking is how long it is until waiters may overtake a change of mode that became due at since, or 0 if they may now.
// Times are the wall clock's, which processes share. A step of that clock only moves the intervals.
func untilOvertaking(since, now time.Duration) time.Duration {
	age := (now - since).Abs()
	start := Standstill
	for age >= start+start/2 {
		start *= BackOff
	}
	return max(start-age, 0)
}

func wallClock() time.Duration { return time.Duration(time.Now().UnixNano()) }

// lease is what a node has of the group lock.
type lease uint8

const (
	none   lease = iota
	open         // any rank of the node may come in
	closed       // the lease ends when its holders have left
)

// Report is all that the manager needs to know of a node.
type Report struct {
	Grants uint32 // that the node has received
	Holds  bool
	Wants  [2]bool // by mode
}

// granted is what a grant does to a report. Both ends apply it, so the grant needs no reply.
func (r *Report) granted(m Mode) { r.Grants, r.Holds, r.Wants[m] = r.Grants+1, true, false }

// Order is the manager's word to a node. With both flags it lets in those who wait, and nobody after them.
type Order struct {
	Mode          Mode // of a grant
	Grant, Recall bool
}

// state is a node's side of the protocol. It has no locks and does no waiting, so that the model can run it.
type state struct {
	mode    Mode
	lease   lease
	version uint32 // counts the changes that may have let a holder in

	waiting  [2]int32  // by mode
	batches  [2]uint32 // counts the times that a mode's waiters were let in
	admitted int32     // waiters that have been let in, and have yet to count themselves as holders

	since  time.Duration // when the lease was closed, on a node that has no manager
	grants uint32
	told   Report // what the manager knows, or will once the messages under way have arrived
}

// change applies f, and then the manager's rules if the node is alone.
func (s *state) change(alone bool, now time.Duration, f func(*state)) {
	if f(s); alone {
		s.manage(now)
	}
}

// enter reports whether a rank may count itself as a holder now. A nested lock may pass a closed lease.
func (s *state) enter(m Mode, nested bool) bool {
	if s.mode != m || s.lease == none || s.lease == closed && !nested {
		return false
	}
	s.version++
	return true
}

// join adds a waiter, which has been let in once the count of batches differs from the one returned.
func (s *state) join(m Mode) (batch uint32) {
	s.waiting[m]++
	return s.batches[m]
}

// quit removes a waiter, and reports whether it had been let in. If so, the waiter must count itself within this change.
func (s *state) quit(m Mode, batch uint32) (admitted bool) {
	if admitted = s.batches[m] != batch; admitted {
		s.admitted--
		s.version++
	} else {
		s.waiting[m]--
	}
	return admitted
}

// drain ends a closed lease, of which a look that began at that version has found no holder.
func (s *state) drain(version uint32) {
	if s.version == version && s.admitted == 0 {
		s.lease = none
	}
}

func (s *state) grant(m Mode, recalled bool) {
	if s.lease != open {
		s.version++
	}
	if s.mode, s.lease = m, open; recalled {
		s.lease = closed
	}
	if s.waiting[m] > 0 {
		s.admitted += s.waiting[m]
		s.waiting[m] = 0
		s.batches[m]++
	}
}

func (s *state) obey(o Order) {
	if o.Grant {
		s.grant(o.Mode, o.Recall)
		s.grants++
		s.told.granted(o.Mode)
	} else if s.lease == open {
		s.lease = closed
	}
}

func (s *state) report() Report {
	return Report{s.grants, s.lease != none, [2]bool{s.waiting[All] > 0, s.waiting[Exclusive] > 0}}
}

// news is the report to send, if the manager does not know it yet.
func (s *state) news() (r Report, isNew bool) {
	r = s.report()
	isNew, s.told = r != s.told, r
	return r, isNew
}

// tick lets waiters overtake on a node with no manager, if they have been allowed to at any time since last.
// So a waiter that was not scheduled during such an interval loses nothing.
func (s *state) tick(last, now time.Duration) {
	if last = max(last, s.since); s.lease == closed && untilOvertaking(s.since, last) <= now-last {
		s.grant(s.mode, true)
	}
}

// manage is Manager.decide for a window on one node.
func (s *state) manage(now time.Duration) {
	begins := s.lease == none
	if begins && s.waiting[s.mode.other()] > 0 {
		s.mode = s.mode.other()
	}
	contested := s.waiting[s.mode.other()] > 0
	if contested && s.lease != closed {
		s.lease, s.since = closed, now
	}
	if begins || !contested || untilOvertaking(s.since, now) == 0 {
		s.grant(s.mode, contested)
	}
}
