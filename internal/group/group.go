// Package group holds MPI's groups: ordered sets of the ranks of a job.
package group

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
)

// The values of mpi.ProcNull and mpi.Undefined.
const (
	ProcNull  = -3
	Undefined = -32766
)

// Group is immutable. The zero Group is empty.
type Group struct {
	members List
	// The caller's rank in the job and in the group, each plus one so that zero
	// means none. A group knows its caller even if that is not a member.
	self, rank int
}

// New is the group of members as self sees it; both are ranks in the job. It keeps the slice.
func New(self int, members []int) Group { return Of(self, ListOf(members)) }

// Of is New for a List.
func Of(self int, members List) Group {
	return Group{members: members, self: self + 1, rank: members.Index(self) + 1}
}

// Members is the job's rank of each member. The caller must not change it.
func Members(g Group) []int { return g.members.Slice() }

// MemberList is Members as a List, which takes no memory.
func MemberList(g Group) List { return g.members }

// Size is the number of members.
func (g Group) Size() int { return g.members.Len() }

// Rank is the caller's rank in g, or Undefined.
func (g Group) Rank() int {
	if g.rank == 0 {
		return Undefined
	}
	return g.rank - 1
}

// Incl is the members at ranks, in that order.
func (g Group) Incl(ranks ...int) (Group, error) {
	if _, err := g.choose(ranks); err != nil {
		return Group{}, err
	}
	members := make([]int, len(ranks))
	for i, rank := range ranks {
		members[i] = g.members.At(rank)
	}
	return New(g.self-1, members), nil
}

// Excl is the members that are not at ranks, in g's order.
func (g Group) Excl(ranks ...int) (Group, error) {
	chosen, err := g.choose(ranks)
	if err != nil {
		return Group{}, err
	}
	members := make([]int, 0, g.Size()-len(ranks))
	for rank, member := range g.members.All() {
		if !chosen[rank] {
			members = append(members, member)
		}
	}
	return New(g.self-1, members), nil
}

// Union is g's members, and then those that only other has.
func (g Group) Union(other Group) Group {
	return g.combined(other, slices.Concat(g.members.Slice(), other.filter(g, false)))
}

// Intersection is the members that other has too, in g's order.
func (g Group) Intersection(other Group) Group { return g.combined(other, g.filter(other, true)) }

// Difference is the members that other lacks, in g's order.
func (g Group) Difference(other Group) Group { return g.combined(other, g.filter(other, false)) }

// TranslateRanks is the rank in to of each of g's ranks, or Undefined. ProcNull stays ProcNull.
func (g Group) TranslateRanks(ranks []int, to Group) ([]int, error) {
	rankOf, translated := to.members.Indexer(), make([]int, len(ranks))
	for i, rank := range ranks {
		if rank == ProcNull {
			translated[i] = ProcNull
			continue
		}
		if err := g.checkRank(rank); err != nil {
			return nil, err
		}
		translated[i] = Undefined
		if there := rankOf(g.members.At(rank)); there >= 0 {
			translated[i] = there
		}
	}
	return translated, nil
}

// combined takes the caller's identity from whichever group has it: a zero Group does not.
func (g Group) combined(other Group, members []int) Group {
	return New(max(g.self, other.self)-1, members)
}

// filter is g's members that are in other, or those that are not.
func (g Group) filter(other Group, in bool) []int {
	rankOf := other.members.Indexer()
	return slices.DeleteFunc(slices.Clone(g.members.Slice()), func(member int) bool { return (rankOf(member) >= 0) != in })
}

// choose checks ranks and returns them as a set.
func (g Group) choose(ranks []int) (map[int]bool, error) {
	chosen := make(map[int]bool, min(len(ranks), g.Size()))
	for _, rank := range ranks {
		if err := g.checkRank(rank); err != nil {
			return nil, err
		}
		if chosen[rank] {
			return nil, errs.New(errs.Rank, "rank %d is named twice; each may be named once", rank)
		}
		chosen[rank] = true
	}
	return chosen, nil
}

func (g Group) checkRank(rank int) error {
	if rank < 0 || rank >= g.Size() {
		return errs.New(errs.Rank, "rank %d is outside a group of %d, whose ranks start at 0", rank, g.Size())
	}
	return nil
}
