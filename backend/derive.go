package backend

// A new team needs an id, and on each node a block that its members there share. The block is a node's own
// affair, so only one exchange crosses the network, and it carries whatever else the constructor has to share:
//
//	member                          leader                          other leaders
//	          <------------------>  allocates the block
//	maps it, and gets ready
//	          <------------------>  exchange: id, errors, values  <------------------>
//
// Until it has its id, a team talks in the context of the team that it is made from.

import (
	"cmp"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/pattern"
	"github.com/oriel-rma/oriel/internal/request"
)

const (
	// A team's id is the rank in the job of its first member, and that rank's count of teams.
	teamCountBits = 40
	// taggedContext, which no count reaches, turns a team's id into the context of its TaggedSubteam calls.
	taggedContext = 1 << (teamCountBits - 1)
	// lostTag is the tag of a rank whose own is not valid. It matches any.
	lostTag = MaxTag + 1
)

// newTeam is local, and returns a team that has neither a block nor an id of its own.
func (rt *Runtime) newTeam(parent uint64, members group.List, rank int) *Team {
	m := membership{members: members, rank: rank}
	m.topology = pattern.Survey(rank, members.Len(), func(rank int) int { return rt.node(members.At(rank)) })
	for _, rank := range m.topology.Node.All() {
		m.doors = append(m.doors, rt.door(members.At(rank)))
	}
	return &Team{rt: rt, id: parent, membership: m, exchangeTag: exchangeTag}
}

// twin is newTeam for t's own members.
func (t *Team) twin() *Team {
	return &Team{rt: t.rt, id: t.id, membership: t.membership, exchangeTag: exchangeTag}
}

// subset is newTeam for some of t's ranks, this one among them.
func (t *Team) subset(ranks []int) *Team {
	members := make([]int, len(ranks))
	for i, rank := range ranks {
		members[i] = t.members.At(rank)
	}
	return t.rt.newTeam(t.id, group.ListOf(members), slices.Index(ranks, t.rank))
}

// Dup makes a team of the same ranks.
func (t *Team) Dup() (*Team, error) { return t.twin().open(nil) }

// Subteam makes a team of some of t's ranks, in that order. Just those call it.
func (t *Team) Subteam(ranks []int) (*Team, error) { return t.subset(ranks).open(nil) }

// TaggedSubteam is Subteam for a call that may overlap others on t, from which its tag
// keeps it apart. A member whose tag is not valid says so in tagErr, and the call fails on all.
func (t *Team) TaggedSubteam(ranks []int, tag int, tagErr error) (*Team, error) {
	sub := t.subset(ranks)
	if sub.id, sub.exchangeTag = t.id|taggedContext, tag; tagErr != nil {
		sub.exchangeTag = lostTag
	}
	return sub.open(tagErr)
}

// awaitExchange describes the next message of t's exchange from source.
func (t *Team) awaitExchange(source int) (message request.Status, err error) {
	own, oldest := t.envelope(syncLane, source, t.exchangeTag), t.envelope(syncLane, source, AnyTag)
	err = t.rt.waiter.Until(forCollective, func() int { return own.Peer }, func() (found bool) {
		if message, found = t.rt.endpoint.Probe(own); t.id&taggedContext == 0 {
			return found
		}
		// This look comes second, so that it can't miss a lost tag that came before the message above.
		if first, waits := t.rt.endpoint.Probe(oldest); waits && (first.Tag == lostTag || own.Tag == lostTag) {
			message, found = first, true
		}
		return found
	})
	return message, err
}

// open is establish for a team that has nothing else to share.
func (t *Team) open(localErr error) (*Team, error) {
	if _, err := establish(t, func() (struct{}, error) { return struct{}{}, localErr }); err != nil {
		t.Free()
		return nil, err
	}
	return t, nil
}

// establish is collective. It gives a new team its block and its id, and returns what each member's prepare has
// returned. Prepare runs once t has its block, and before any member can return. After an error the caller frees t.
func establish[T comparable](t *Team, prepare func() (T, error)) (runs[T], error) {
	type proposal struct {
		id    uint64
		value T
	}
	var mine proposal
	var block []byte
	var localErr error
	if t.leads() {
		block, localErr = t.rt.allocBlock(t.topology.Node.Len())
	}
	blocks, err := allgather(t, t.rt.host.Space.Locate(block), thisNode)
	if err != nil {
		t.rt.heap.Free(block, false)
		return nil, err
	}
	if at := blocks[0].value; at.Valid() { // or else the leader's error follows
		if localErr = t.mapBlock(at); localErr == nil {
			mine.value, localErr = prepare()
		}
	}
	if t.rank == 0 {
		mine.id = t.rt.nextTeamID()
	}
	proposals, err := exchange(t, mine, localErr)
	if err != nil {
		return nil, err
	}
	t.id, t.exchangeTag = proposals[0].value.id, exchangeTag
	return project(proposals, func(p proposal) T { return p.value }), nil
}

func blockSize(members int) int { return shm.SizeOf[teamState](1) + shm.SizeOf[controlBlock](members) }

// allocBlock is for the leader of that many members.
func (rt *Runtime) allocBlock(members int) ([]byte, error) {
	rt.mu.Lock()
	rt.reclaim()
	rt.mu.Unlock()
	return rt.heap.Alloc(blockSize(members), false)
}

// mapBlock makes t a live team, with the block that its leader has allocated.
func (t *Team) mapBlock(at shm.Location) (err error) {
	rt, members := t.rt, t.topology.Node.Len()
	if t.block, err = rt.host.Space.Map(at, blockSize(members)); err != nil {
		return err
	}
	states, rest := shm.Carve[teamState](t.block, 1)
	t.shared = &states[0]
	t.controlBlocks, _ = shm.Carve[controlBlock](rest, members)
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.teams[t] = struct{}{}
	return nil
}

func (rt *Runtime) nextTeamID() uint64 {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.teamIDs++
	return uint64(rt.rank)<<teamCountBits | rt.teamIDs
}

// choice is what a rank gives to Split.
type choice struct{ color, key int }

// Split makes a team of the ranks that give the same color, ordered by key and then by rank. It returns
// nil for a negative color. Each node first works out who will lead there, so that one exchange is enough.
func (t *Team) Split(color, key int, localErr error) (*Team, error) {
	type proposal struct {
		choice
		id    uint64
		block shm.Location
	}
	mine := proposal{choice: choice{color, key}, id: t.rt.nextTeamID()}
	neighbours, err := allgather(t, mine.choice, thisNode)
	if err != nil {
		return nil, err
	}
	var block []byte
	node := chosen(neighbours, color)
	if color >= 0 && node[0] == t.rank && localErr == nil {
		block, localErr = t.rt.allocBlock(len(node))
		mine.block = t.rt.host.Space.Locate(block)
	}
	proposals, err := exchange(t, mine, localErr)
	if err != nil || color < 0 {
		t.rt.heap.Free(block, false)
		return nil, err
	}
	ranks := chosen(project(proposals, func(p proposal) choice { return p.choice }), color)
	sub := t.subset(ranks)
	sub.id = proposals.at(ranks[0]).id
	if err := sub.mapBlock(proposals.at(node[0]).block); err != nil {
		t.rt.Fail(1, err.Error()) // the others already count on this rank
		return nil, err
	}
	return sub, nil
}

// chosen is the ranks that have chosen color, in the order of their team.
func chosen(choices runs[choice], color int) (ranks []int) {
	alike := slices.DeleteFunc(slices.Clone(choices), func(r run[choice]) bool { return r.value.color != color })
	slices.SortStableFunc(alike, func(a, b run[choice]) int { return cmp.Compare(a.value.key, b.value.key) })
	for _, r := range alike {
		for rank := r.lo; rank < r.hi; rank++ {
			ranks = append(ranks, int(rank))
		}
	}
	return ranks
}
