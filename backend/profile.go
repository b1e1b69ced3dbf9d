package backend

// The profiler is an observer that changes nothing of what a call does. So it lies outside the checker, if that is on, and
// wraps Targets and not ports: an operation takes the fast path that it would take unobserved. This file has its part in a
// team's calls; profile_region.go and profile_target_unsafe.go have the rest. Without it, a call pays a test for nil.

import (
	"os"
	"path/filepath"

	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/sparse"
)

// profiler is a rank's recorder, with a meter for its messages to each peer.
type profiler struct {
	*profile.Recorder
	peers    sparse.Table[profile.Meter]
	atEnd    func() error
	gathered bool
}

func (rt *Runtime) startProfile() error {
	rt.profile = &profiler{Recorder: profile.New(profile.Identity{
		Program: filepath.Base(os.Args[0]), Rank: rt.rank, Size: rt.Size(), Host: int(rt.places[rt.rank].host), Crowded: rt.waiter.Crowded,
	})}
	err := rt.alignClocks()
	rt.waiter.Profile = rt.profile.Recorder
	return err
}

// Profile is the rank's recorder, or nil.
func (rt *Runtime) Profile() *profile.Recorder { return rt.waiter.Profile }

// meter is that of the messages to a rank of the job.
func (rt *Runtime) meter(peer int) *profile.Meter {
	if m := rt.profile.peers.Find(peer); m != nil {
		return m
	}
	engine := Copy // whose rings carry a node's messages
	if peer == rt.rank {
		engine = Direct
	} else if !rt.onNode(peer) {
		engine = rt.networkEngine
	}
	return rt.profile.peers.Add(peer, func(m *profile.Meter) {
		m.Connect(rt.profile.Recorder, profile.Window{}, profile.Route{Peer: peer, Engine: engine.String(), Indirect: engine != Direct})
	})
}

// sending begins a step that sends a message. Those of syncLane are no data of the program's, and don't count.
func (t *Team) sending(lane Lane, data *layout.Data, dest int) (span profile.Span) {
	if t.rt.profile != nil {
		span = t.sendingSlow(lane, data, dest)
	}
	return span
}

func (t *Team) sendingSlow(lane Lane, data *layout.Data, dest int) profile.Span {
	if lane == syncLane {
		return profile.Span{}
	}
	return t.rt.meter(t.members.At(dest)).Begin(profile.Send, data.Bytes())
}

// receiving begins a receive or a probe. Those of other lanes than the user's are parts of calls that are timed whole.
func (t *Team) receiving(lane Lane, k profile.Kind) (span profile.Span) {
	if t.rt.profile != nil && lane == UserLane {
		span = t.rt.profile.Begin(k)
	}
	return span
}

// step begins one that has no target.
func (rt *Runtime) step(k profile.Kind) (span profile.Span) {
	if rt.profile != nil {
		span = rt.profile.Begin(k)
	}
	return span
}

func (t *Team) profiledMembers() profile.Members {
	size := t.Size()
	return profile.Members{Size: size, First: t.Member(0), Second: t.Member(min(1, size-1)), Last: t.Member(size - 1)}
}

func (t *Team) beginCall() {
	if t.call == nil {
		t.call = new(profile.CollectiveSpan)
	}
	*t.call = t.rt.profile.BeginCollective(t.profiledMembers())
}
