package backend

// LockAll takes no rank's lock. It takes the region's group lock, which every exclusive Lock takes in the other
// mode; package grouplock has the protocol. This file joins that package to a region's shared memory and its streams.

import (
	"context"

	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/epoch"
)

// passive is a region's state for locks, besides what is in shared memory.
type passive struct {
	group grouplock.Lock
	// signature is this rank's place on its node.
	signature int32
}

// everyRank is the key of LockAll's hold on the group lock. That of an exclusive lock's is its target.
const everyRank = -1

func (r *region) LockAll(a epoch.Assert) (err error) {
	if a&epoch.NoCheck == 0 {
		err = r.group.Enter(context.Background(), grouplock.All, everyRank)
	}
	r.rt.waiter.Annotator.Sync()
	return err
}

// UnlockAll keeps the lock if the job fails first, as Unlock does.
func (r *region) UnlockAll(a epoch.Assert) error {
	err := r.FlushAll()
	if a&epoch.NoCheck == 0 && (err == nil || !r.rt.abandoned()) {
		r.group.Leave(grouplock.All, everyRank)
	}
	return err
}

// openGroupLock prepares the group lock of a region whose team has its shared memory.
func (r *region) openGroupLock() *grouplock.Lock {
	t := r.team
	r.signature = int32(t.topology.Local)
	r.group = grouplock.Lock{
		Shared: &t.shared.group, Holds: &t.controlBlock(t.rank).groupHolds, Node: (*groupNode)(r),
		Waiter: r.rt.waiter, Alone: t.topology.OneNode(),
	}
	return &r.group
}

// groupNode is a region as its group lock sees it. A signed hold on a member's lock counts as a hold on the group lock.
type groupNode region

func (n *groupNode) Held(m grouplock.Mode) bool {
	for i := range n.team.controlBlocks {
		if b := &n.team.controlBlocks[i]; b.groupHolds[m].Load() != 0 || m == grouplock.Exclusive && b.lock.Signature() >= 0 {
			return true
		}
	}
	return false
}

func (n *groupNode) OtherHolds() (holds int) {
	for i := range n.team.controlBlocks {
		if n.team.controlBlocks[i].lock.Signature() == n.signature {
			holds++
		}
	}
	return holds
}

func (n *groupNode) WakeWaiters() { n.team.wakeWaiters() }

func (n *groupNode) Report() {
	const manager = 0
	leader := n.team.topology.Node.At(0)
	n.rt.endpoint.Prompt(n.address(leader, n.team.rank), n.address(manager, leader))
}

// address is that of a rank's part, as another rank is to be given it.
func (n *groupNode) address(rank, from int) wire.Address {
	if rank == from {
		return wire.Address{Peer: wire.Self, Region: n.parts.at(rank).id}
	}
	return wire.Address{Peer: n.team.members.At(rank), Region: n.parts.at(rank).id}
}
