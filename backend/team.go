package backend

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Team is an ordered set of ranks with a barrier and messages of its own. Every
// communicator and every region has one. Here a rank is one of the team's.
type Team struct {
	rt      *Runtime
	id      uint64
	members []int // their ranks in the job
	rank    int

	// The members on this rank's node share a block in the heap of the first, its leader.
	node          []int
	localRanks    []int32 // each member's place in node, or -1
	doors         []*wait.Door
	leaders       []int // of all nodes
	block         []byte
	shared        *teamState
	controlBlocks []controlBlock // by local rank
	round         uint32         // barriers entered

	atFinalize, atClose func()
	freed               atomic.Bool
	inCollective        atomic.Uint32 // 1 from EnterCollective to LeaveCollective
}

type teamState struct {
	arrivals atomic.Uint64 // at all barriers so far
	_        [cpu.CacheLine - 8]byte
	released atomic.Uint32 // the last barrier that every node has reached
	left     atomic.Int32  // members that are done with the block
	_        [cpu.CacheLine - 8]byte
}

// controlBlock is what the node knows of one member.
type controlBlock struct {
	lock           rwlock.Lock
	_              [24]byte
	attachCounters direct.AttachCounters
	_              [52]byte
	round          atomic.Uint32
	_              [cpu.CacheLine - 4]byte
}

type retiredBlock struct {
	block   []byte
	shared  *teamState
	members int
}

// A team's id is the rank in the job of its first member, and that rank's count of teams.
const teamCountBits = 40

// openTeam is collective over members, which talk in the context of the team parent meanwhile.
func (rt *Runtime) openTeam(parent uint64, members []int, rank int) (*Team, error) {
	t := &Team{rt: rt, id: parent, members: members, rank: rank, localRanks: make([]int32, len(members))}
	seen := map[int]bool{}
	for r, member := range members {
		if node := rt.node(member); !seen[node] {
			seen[node], t.leaders = true, append(t.leaders, r)
		}
		if t.localRanks[r] = -1; rt.onNode(member) {
			t.localRanks[r] = int32(len(t.node))
			t.node, t.doors = append(t.node, r), append(t.doors, rt.door(member))
		}
	}
	type proposal struct {
		id    uint64
		block shm.Location
	}
	size := shm.SizeOf[teamState](1) + shm.SizeOf[controlBlock](len(t.node))
	var own []byte
	var err error
	if t.leads() {
		own, err = rt.heap.Alloc(size, false)
	}
	proposals, err := Exchange(t, proposal{rt.nextTeamID(), rt.host.Space.Locate(own)}, err)
	if err != nil {
		rt.heap.Free(own, false)
		return nil, err
	}
	t.id = proposals[0].id
	if t.block, err = rt.host.Space.Map(proposals[t.node[0]].block, size); err != nil {
		rt.Fail(1, err.Error()) // the others already count on this rank
		return nil, err
	}
	states, rest := shm.Carve[teamState](t.block, 1)
	t.shared = &states[0]
	t.controlBlocks, _ = shm.Carve[controlBlock](rest, len(t.node))
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.teams[t] = struct{}{}
	return t, nil
}

func (rt *Runtime) nextTeamID() uint64 {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.reclaim()
	rt.teamIDs++
	return uint64(rt.rank)<<teamCountBits | rt.teamIDs
}

// Subteam makes a team of some of t's ranks, in that order. Just those call it.
func (t *Team) Subteam(ranks []int) (*Team, error) {
	members := make([]int, len(ranks))
	for i, rank := range ranks {
		members[i] = t.members[rank]
	}
	return t.rt.openTeam(t.id, members, slices.Index(ranks, t.rank))
}

// Dup makes a team of the same ranks.
func (t *Team) Dup() (*Team, error) { return t.rt.openTeam(t.id, t.members, t.rank) }

// Free ends this rank's use of t, and waits for nobody.
func (t *Team) Free() {
	if t.freed.Swap(true) {
		return
	}
	rt := t.rt
	rt.mu.Lock()
	defer rt.mu.Unlock()
	delete(rt.teams, t)
	if t.leads() {
		*rt.retired.Push() = retiredBlock{t.block, t.shared, len(t.node)}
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
	t.atClose = f
}

// Runtime is this rank's.
func (t *Team) Runtime() *Runtime { return t.rt }

// ID is the same on every member, and differs from that of every other team of the job.
func (t *Team) ID() uint64 { return t.id }

// Rank is this rank's number in t.
func (t *Team) Rank() int { return t.rank }

// Size is the number of members.
func (t *Team) Size() int { return len(t.members) }

// Members is each member's rank in the job. The caller must not change it.
func (t *Team) Members() []int { return t.members }

// Host is equal for the ranks of one host.
func (t *Team) Host(rank int) int { return int(t.rt.places[t.members[rank]].host) }

// Node is equal for ranks whose messages go through shared memory.
func (t *Team) Node(rank int) int { return t.rt.node(t.members[rank]) }

func (t *Team) leads() bool { return t.node[0] == t.rank }

// controlBlock is that of a rank on this node, or nil.
func (t *Team) controlBlock(rank int) *controlBlock {
	if localRank := t.localRanks[rank]; localRank >= 0 {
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
