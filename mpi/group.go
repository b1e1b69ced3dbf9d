package mpi

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
)

// Group is an immutable, ordered set of a job's ranks. The zero Group is empty.
type Group group.Group

// Size is the number of members.
func (g Group) Size() int { return group.Group(g).Size() }

// Rank is the caller's rank in g, or Undefined for a non-member.
func (g Group) Rank() int { return group.Group(g).Rank() }

// Equal reports whether the groups have the same ranks in the same order.
func (g Group) Equal(other Group) bool {
	return slices.Equal(group.Members(group.Group(g)), group.Members(group.Group(other)))
}

// Incl is the members at ranks, in that order. A rank that is outside g or repeated gives ErrRank.
func (g Group) Incl(ranks ...int) (Group, error) {
	included, err := group.Group(g).Incl(ranks...)
	return Group(included), errs.In("mpi.Incl", errs.NoRank, nil, err)
}

// Excl is the members that are not at ranks, in g's order. It checks ranks as [Group.Incl] does.
func (g Group) Excl(ranks ...int) (Group, error) {
	rest, err := group.Group(g).Excl(ranks...)
	return Group(rest), errs.In("mpi.Excl", errs.NoRank, nil, err)
}

// Union is g's members, and then those that only other has.
func (g Group) Union(other Group) Group { return Group(group.Group(g).Union(group.Group(other))) }

// Intersection is the members that other has too, in g's order.
func (g Group) Intersection(other Group) Group {
	return Group(group.Group(g).Intersection(group.Group(other)))
}

// Difference is the members that other lacks, in g's order.
func (g Group) Difference(other Group) Group {
	return Group(group.Group(g).Difference(group.Group(other)))
}

// TranslateRanks is the rank in to of each of g's ranks, or Undefined where to
// lacks that member. ProcNull stays ProcNull.
func (g Group) TranslateRanks(ranks []int, to Group) ([]int, error) {
	translated, err := group.Group(g).TranslateRanks(ranks, group.Group(to))
	return translated, errs.In("mpi.TranslateRanks", errs.NoRank, nil, err)
}
