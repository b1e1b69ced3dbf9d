package backend

// A profiled job compares its hosts' clocks when it starts, and again in Finalize, which shows how they drift. Each host's first
// rank asks its parent in a binomial tree of those, and then answers its children. Records may then go up a tree of all ranks.

import (
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/wait"
)

// forProfile needs no program, because its peer is in Finalize or has yet to start its own.
var forProfile = wait.Reason{Text: "its part of the profile"}

// AtLastBarrier has the Finalize of a profiled rank call f once every rank has come to it.
func (rt *Runtime) AtLastBarrier(f func() error) { rt.profile.atEnd = f }

// lastBarrier returns once every rank is in Finalize, and has no more to say.
func (rt *Runtime) lastBarrier() error {
	p := rt.profile
	if p == nil {
		return rt.depart()
	}
	call := p.BeginCollective(rt.last.profiledMembers())
	err := rt.depart()
	if call.End(); err == nil {
		err = rt.alignClocks()
	}
	if err == nil && p.atEnd != nil {
		err = p.atEnd()
	}
	if err != nil || rt.oneHost() && !p.gathered {
		return err
	}
	return rt.depart() // for the streams that have been opened since
}

func (rt *Runtime) alignClocks() error {
	if rt.oneHost() || rt.index != 0 {
		return nil
	}
	var hosts []int
	here := 0
	for rank, p := range rt.places {
		if rank == rt.rank {
			here = len(hosts)
		}
		if p.index == 0 {
			hosts = append(hosts, rank)
		}
	}
	tree := pattern.Binomial(here, len(hosts), 0)
	if parent := tree.Parent.Peer; parent != pattern.None {
		if err := rt.profile.Align(func() (int64, error) { return rt.askTime(hosts[parent]) }); err != nil {
			return err
		}
	}
	for child := range tree.Down() {
		for range profile.ClockRounds {
			if err := rt.tellTime(hosts[child.Peer]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (rt *Runtime) askTime(rank int) (int64, error) {
	if err := rt.sendProfile(nil, rank); err != nil {
		return 0, err
	}
	time := make([]int64, 1)
	err := rt.receiveProfile(layout.BytesOf(time), rank)
	return time[0], err
}

func (rt *Runtime) tellTime(rank int) error {
	if err := rt.receiveProfile(nil, rank); err != nil {
		return err
	}
	return rt.sendProfile(layout.BytesOf([]int64{rt.profile.Time()}), rank)
}

// GatherProfiles gives rank 0 the records of all ranks, one after another. Every rank calls it, from the function of AtLastBarrier.
func (rt *Runtime) GatherProfiles(record []byte) ([]byte, error) {
	rt.profile.gathered = true
	tree := pattern.Binomial(rt.rank, rt.Size(), 0)
	for child := range tree.Up() {
		probe := rt.endpoint.StartProbe(rt.last.envelope(syncLane, child.Peer, profileTag), forProfile)
		if err := probe.Wait(); err != nil {
			return nil, err
		}
		have := len(record)
		record = append(record, make([]byte, probe.Status().Bytes)...)
		if err := rt.receiveProfile(record[have:], child.Peer); err != nil {
			return nil, err
		}
	}
	if parent := tree.Parent.Peer; parent != pattern.None {
		return nil, rt.sendProfile(record, parent)
	}
	return record, nil
}

func (rt *Runtime) sendProfile(data []byte, rank int) error {
	sent := rt.endpoint.Send(rt.last.envelope(syncLane, rank, profileTag), rt.rank, layout.BytesData(data), forProfile)
	return sent.Wait()
}

func (rt *Runtime) receiveProfile(data []byte, rank int) error {
	received := rt.endpoint.Receive(rt.last.envelope(syncLane, rank, profileTag), layout.BytesData(data), forProfile)
	return received.Wait()
}
