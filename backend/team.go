package backend

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/cma"
	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/pattern"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Team is an ordered set of ranks with a barrier and messages of its own. Every
// communicator and every region has one. Here a rank is one of the team's.
type Team struct {
	rt *Runtime
	id uint64
	membership

	// The members on this rank's node share a block in the heap of the first, its leader.
	block         []byte
	shared        *teamState
	controlBlocks []controlBlock // by local rank
	round         uint32         // barriers entered

	exchangeTag int
	regions     uint32 // made from this team so far

	atFinalize   func()
	atClose      []func()
	freed        atomic.Bool
	connected    atomic.Bool             // ConnectLeaders has been called
	inCollective atomic.Uint32           // 1 from EnterCollective to LeaveCollective
	call         *profile.CollectiveSpan // that call, under a profile
}

// membership is who is in a team, and where. It never changes, so a team's duplicates and regions share its slices.
type membership struct {
	members  group.List // their ranks in the job
	rank     int
	topology pattern.Topology
	doors    []*wait.Door // by local rank
}

type teamState struct {
	arrivals atomic.Uint64 // at all barriers so far
	_        [cpu.CacheLine - 8]byte
	released atomic.Uint32 // the last barrier that every node has reached
	left     atomic.Int32  // members that are done with the block
	warned   atomic.Bool   // the checker has printed its one warning
	_        [cpu.CacheLine - 12]byte
	group    grouplock.Shared
}

// controlBlock is what the node knows of one member.
type controlBlock struct {
	lock           rwlock.Lock
	groupHolds     grouplock.Holds
	_              [16]byte
	attachCounters direct.AttachCounters
	_              [52]byte
	address        cma.Address
	location       shm.Location // of its part in the heaps, if it lies there
	round          atomic.Uint32
	_              [cpu.CacheLine - 76]byte
	flags          sharedFlags
}

type retiredBlock struct {
	block   []byte
	shared  *teamState
	members int
}

// Free ends this rank's use of t, and waits for nobody.
func (t *Team) Free() {
	if t.freed.Swap(true) || t.shared == nil {
		return
	}
	rt := t.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	delete(rt.teams, t)
	if t.leads() {
		*rt.retired.Push() = retiredBlock{t.block, t.shared, len(t.controlBlocks)}
	}
	t.shared.left.Add(1)
	rt.reclaim()
}

// reclaim frees blocks that every member has left. Others may still be on their
// way out of the last barrier, so it comes back to them later, a few at a time.
func (rt *Runtime) reclaim() {
	for range min(rt.retired.Len(), 4) {
		r := *rt.retired.Front()
		rt.retired.Pop()
		if int(r.shared.left.Load()) == r.members {
			rt.heap.Free(r.block, false)
		} else {
			*rt.retired.Push() = r
		}
	}
}

// Freed reports whether Free or Finalize has been called.
func (t *Team) Freed() bool { return t.freed.Load() }

// AtFinalize has Finalize call f if t is then unfreed.
func (t *Team) AtFinalize(f func()) {
	t.rt.mu.Lock()
	defer t.rt.mu.Unlock()
	t.atFinalize = f
}

// AtClose has the runtime's Close call f if t is then unfreed. By then every wait has ended, and no more traffic is served.
func (t *Team) AtClose(f func()) {
	t.rt.mu.Lock()
	defer t.rt.mu.Unlock()
	t.atClose = append(t.atClose, f)
}

// Runtime is this rank's.
func (t *Team) Runtime() *Runtime { return t.rt }

// ID is the same on every member, and differs from that of every other team of the job.
func (t *Team) ID() uint64 { return t.id }

// Rank is this rank's number in t.
func (t *Team) Rank() int { return t.rank }

// Size is the number of members.
func (t *Team) Size() int { return t.members.Len() }

// Member is a member's rank in the job.
func (t *Team) Member(rank int) int { return t.members.At(rank) }

// Members is each member's rank in the job.
func (t *Team) Members() *group.List { return &t.members }

// Group is the members, as this rank sees them.
func (t *Team) Group() group.Group { return group.Of(t.rt.rank, t.members) }

// Host is equal for the ranks of one host.
func (t *Team) Host(rank int) int { return int(t.rt.places[t.members.At(rank)].host) }

// Topology is how the members lie on nodes. The caller must not change it.
func (t *Team) Topology() *pattern.Topology { return &t.topology }

// Connect starts to open the stream to a member, so that a call's first messages don't open theirs one after another.
func (t *Team) Connect(rank int) { t.rt.Connect(t.members.At(rank)) }

// ConnectLeaders is Connect for the partners of a leader in a dissemination. They
// are also its neighbours in a binomial tree under node 0, and its partners in a scan.
func (t *Team) ConnectLeaders() {
	if t.connected.Load() || !t.leads() {
		return
	}
	t.connected.Store(true)
	leaders := &t.topology.Leaders
	for round := range pattern.Dissemination(t.topology.Here, leaders.Len()) {
		t.Connect(leaders.At(round.To))
	}
}

func (t *Team) leads() bool { return t.topology.Leads() }

// localRank is a member's place on this rank's node, or -1.
func (t *Team) localRank(rank int) int { return t.topology.Node.Index(rank) }

// controlBlock is that of a rank on this node, or nil.
func (t *Team) controlBlock(rank int) *controlBlock {
	if localRank := t.localRank(rank); localRank >= 0 {
		return &t.controlBlocks[localRank]
	}
	return nil
}

// wakeWaiters wakes the node's waiting members.
func (t *Team) wakeWaiters() {
	for _, d := range t.doors {
		d.WakeWaiters()
	}
}
