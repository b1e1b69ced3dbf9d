package mpi

import (
	"hash/fnv"
	"slices"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/layout"
)

// derive runs a collective constructor, whose team is nil for a rank that it leaves out.
func (c *Comm) derive(call string, build func(*backend.Team) (*backend.Team, error)) (*Comm, error) {
	var team *backend.Team
	err := c.inner().Run(call, 0, func(parent *backend.Team) (err error) {
		team, err = build(parent)
		return err
	})
	if err != nil || team == nil {
		return nil, c.fail(call, err)
	}
	return (*Comm)(c.inner().Derive(team)), nil
}

// Dup makes a communicator of the same ranks, whose messages and collectives never meet c's.
func (c *Comm) Dup() (*Comm, error) { return c.derive("mpi.Dup", (*backend.Team).Dup) }

// Split makes a communicator of the ranks that give the same color, ordered by key
// and then by their rank in c. It returns nil, nil for the color Undefined.
func (c *Comm) Split(color, key int) (*Comm, error) {
	return c.derive("mpi.Split", func(t *backend.Team) (*backend.Team, error) { return split(t, color, key) })
}

// SplitShared is [Comm.Split] by host: MPI_Comm_split_type(MPI_COMM_TYPE_SHARED).
func (c *Comm) SplitShared(key int) (*Comm, error) {
	return c.derive("mpi.SplitShared", func(t *backend.Team) (*backend.Team, error) { return split(t, t.Host(t.Rank()), key) })
}

func split(t *backend.Team, color, key int) (*backend.Team, error) {
	var localErr error
	if color < 0 && color != Undefined {
		localErr = errs.New(errs.Arg, "the color is %d; it must be at least 0, or Undefined", color)
	}
	return t.Split(color, key, localErr)
}

// Create makes a communicator of g, and returns nil, nil outside g. Every rank of c
// calls it. They may give different groups, as long as a group's members all give that one.
func (c *Comm) Create(g Group) (*Comm, error) {
	return c.derive("mpi.Create", func(t *backend.Team) (*backend.Team, error) {
		ranks, localErr := ranksIn(c.Group(), g)
		claims, err := backend.Exchange(t, claimOf(ranks, t.Rank()), localErr)
		if err == nil {
			err = checkClaims(claims)
		}
		if err != nil || claims[t.Rank()].size == 0 {
			return nil, err
		}
		return t.Subteam(ranks)
	})
}

// CreateGroup is MPI_Comm_create_group: [Comm.Create] for which only the members of g call. It returns
// nil, nil outside g. Goroutines may make several such calls on c at once, each with a tag of its own,
// which is the same on all members. The tags never meet those of messages.
func (c *Comm) CreateGroup(g Group, tag int) (*Comm, error) {
	team, err := c.createGroup(g, tag)
	if err != nil || team == nil {
		return nil, c.fail("mpi.CreateGroup", err)
	}
	return (*Comm)(c.inner().Derive(team)), nil
}

func (c *Comm) createGroup(g Group, tag int) (*backend.Team, error) {
	parent, err := c.inner().Team()
	if err != nil {
		return nil, err
	}
	ranks, err := ranksIn(c.Group(), g)
	if err != nil {
		return nil, err
	}
	if tag < 0 || tag > backend.MaxTag {
		err = errs.New(errs.Tag, "the tag is %d; it must be in 0..%d", tag, backend.MaxTag)
	}
	if !slices.Contains(ranks, parent.Rank()) {
		return nil, err
	}
	return parent.TaggedSubteam(ranks, tag, err)
}

// ranksIn is the rank in whole of each member of part.
func ranksIn(whole, part Group) ([]int, error) {
	ranks := make([]int, part.Size())
	for i := range ranks {
		ranks[i] = i
	}
	ranks, err := group.Group(part).TranslateRanks(ranks, group.Group(whole))
	if stranger := slices.Index(ranks, Undefined); stranger >= 0 {
		return nil, errs.New(errs.Group, "the group's rank %d is not in the communicator; all must be", stranger)
	}
	return ranks, err
}

// claim stands for the group that a rank says it is in. The zero claim is for none.
type claim struct {
	hash uint64
	size int
}

func claimOf(ranks []int, rank int) claim {
	if !slices.Contains(ranks, rank) {
		return claim{}
	}
	hash := fnv.New64a()
	_, _ = hash.Write(layout.BytesOf(ranks)) // a hash never fails
	return claim{hash.Sum64(), len(ranks)}
}

func checkClaims(claims []claim) error {
	votes := map[claim]int{}
	for _, c := range claims {
		votes[c]++
	}
	for rank, c := range claims {
		if c.size != 0 && votes[c] != c.size {
			return errs.New(errs.Group, "only %d of the %d members of rank %d's group gave that group; all must", votes[c], c.size, rank)
		}
	}
	return nil
}
