package check

import (
	"cmp"
	"errors"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Every collective call begins with a collective check, whose root is the team's rank 0. The
// root invites the other members, each answers with its call, and the root gives each a verdict.
//
// A member that has not answered has left no trace, and one that has stays for the verdict. So
// a check can be called off in a deadlock, and the team's next one starts clean: an answer to
// an old invitation is known by its round, and ignored.
const root = 0

type arrival struct {
	Round     uint64
	Name      string
	Root      int `json:",omitempty"`
	Call      call
	Clock     clock
	RaceBuild bool `json:",omitempty"`
	fenceSummary
}

type verdict struct {
	CalledOff  bool       `json:",omitempty"`
	Met        bool       `json:",omitempty"` // all ranks are in the same call
	Class      errs.Class `json:",omitempty"`
	Fault      string     `json:",omitempty"`
	Clock      clock      `json:",omitempty"` // for the member to acquire
	RaceBuilds bool       `json:",omitempty"` // all ranks are

	tick uint64 // at which this rank arrived
}

// blamer makes a fault the error of those ranks that have none yet.
type blamer func(fault error, ranks ...int)

// judge looks at the arrivals of ranks that are all in the same call.
type judge func(all []arrival, blame blamer)

// Announce begins the collective call named, and fails if another rank of t is in a
// different one, or names another root. The root of a call that has none is 0.
func (c *Checker) Announce(t Team, name string, callsRoot int) error {
	_, err := c.checkCollective(t, arrival{Name: name, Root: callsRoot, Call: c.here(t)}, func([]arrival, blamer) {})
	return err
}

// checkCollective says whether all ranks are in the same call, which they must then go on with, error or not.
func (c *Checker) checkCollective(t Team, mine arrival, j judge) (v verdict, err error) {
	if err := c.detector.readNotices(); err != nil {
		return v, err
	}
	now := c.timeline.release()
	if mine.Clock = now.clock(); t.Rank() == root {
		v, err = c.checkAsRoot(t, mine, j)
	} else {
		v, err = c.checkAsMember(t, mine)
	}
	c.acquire(v.Clock)
	v.tick = now.Tick
	return v, err
}

func (c *Checker) checkAsMember(t Team, mine arrival) (verdict, error) {
	for {
		var v verdict
		if deadlock, err := c.await(t, root, invitationTag, mine.Call, &mine.Round); deadlock != nil || err != nil {
			return v, cmp.Or(deadlock, err)
		}
		c.send(t, root, arrivalTag, mine)
		switch deadlock, err := c.await(t, root, verdictTag, mine.Call, &v); {
		case err != nil:
			return verdict{}, err
		case v.Class != 0:
			return v, errs.New(v.Class, "%s", v.Fault)
		case !v.CalledOff:
			return v, nil
		case deadlock != nil:
			return v, deadlock
		}
	}
}

func (c *Checker) checkAsRoot(t Team, mine arrival, j judge) (common verdict, err error) {
	all, deadlock, err := c.gather(t, mine)
	if deadlock == nil && err == nil {
		err = differ(all)
	}
	if _, failed := errors.AsType[*errs.RankError](err); failed {
		return common, err // each member hears of it by itself, and with its cause
	}
	faults, clocks := make([]error, t.Size()), make([]clock, t.Size())
	if common.Met = deadlock == nil && err == nil; common.Met {
		j(all, func(fault error, ranks ...int) {
			for _, rank := range ranks {
				faults[rank] = cmp.Or(faults[rank], fault)
			}
		})
		clocks = clocksAfter(all)
		common.RaceBuilds = !slices.ContainsFunc(all, func(a arrival) bool { return !a.RaceBuild })
	}
	for rank := root + 1; rank < t.Size(); rank++ {
		// A member that has not been heard may be in an Ibarrier, and read this only in its next call.
		unheard := rank >= len(all) && !errors.Is(err, errs.ProcFailed)
		v := common
		v.CalledOff, v.Clock = deadlock != nil || unheard, clocks[rank]
		if fault := cmp.Or(err, faults[rank]); fault != nil && !v.CalledOff {
			v.Class, v.Fault = errs.ClassOf(fault), errs.Detail(fault)
		}
		c.send(t, rank, verdictTag, v)
	}
	common.Clock = clocks[root]
	return common, cmp.Or(deadlock, err, faults[root])
}

func (c *Checker) gather(t Team, mine arrival) (all []arrival, deadlock, err error) {
	mine.Round = c.serial.Add(1)
	for rank := root + 1; rank < t.Size(); rank++ {
		c.send(t, rank, invitationTag, mine.Round)
	}
	all = append(make([]arrival, 0, t.Size()), mine)
	for len(all) < t.Size() {
		var theirs arrival
		if deadlock, err = c.await(t, len(all), arrivalTag, mine.Call, &theirs); deadlock != nil || err != nil {
			return all, deadlock, err
		}
		if theirs.Round == mine.Round {
			all = append(all, theirs)
		}
	}
	return all, nil, nil
}

func differ(all []arrival) error {
	for _, other := range all {
		if other.Name != all[root].Name {
			return mismatch(all[root].Call, other.Call)
		}
		if other.Root != all[root].Root {
			return errs.New(errs.Root, "%v has the root %d, but %v has %d; all ranks must name the same root",
				all[root].Call, all[root].Root, other.Call, other.Root)
		}
	}
	return nil
}

func mismatch(one, other call) error {
	return errs.New(errs.Other, "%v meets %v; all ranks must make the same collective calls in the same order", one, other)
}

// await receives a collective check's next message, unless it finds that none will come.
// It waits for a verdict even in a deadlock, and then returns that as well.
func (c *Checker) await(t Team, source, tag int, mine call, message any) (deadlock, err error) {
	arrived := func() bool {
		_, found := t.Peek(source, tag)
		return found
	}
	s := c.detector.newStall(t.Member(source), mine, arrived)
	defer c.detector.end(s)
	var failure error
	err = c.waiter.Until(forMembers, func() int { return s.peer }, func() bool {
		// News of a deadlock precedes its sender's next call, so looking in this order can't miss it.
		found := arrived()
		deadlock, failure = c.detector.look(s)
		if tag == verdictTag {
			return found || failure != nil
		}
		if !found && failure == nil {
			failure = c.passedBy(t, source, mine)
		}
		return found || failure != nil || deadlock != nil
	})
	if err = cmp.Or(err, failure); err != nil {
		return nil, err
	}
	if deadlock != nil && tag != verdictTag {
		return deadlock, nil
	}
	return deadlock, c.receive(t, source, tag, message)
}
