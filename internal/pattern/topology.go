package pattern

import (
	"sort"

	"github.com/oriel-rma/oriel/internal/group"
)

// Topology is how the ranks of a team lie on nodes, as one of them sees it. Nodes are numbered in the order of their
// first ranks, the leaders. It takes no memory for each rank if a launcher has placed them in blocks or round-robin.
type Topology struct {
	Node    group.List // the ranks on this rank's node, ascending
	Leaders group.List // by node
	// Local is this rank's index in Node, and Here the number of its node.
	Local, Here int
	// Consecutive reports that each node is a range of ranks.
	Consecutive bool

	nodeOf []int32 // by rank; nil if the placement is consecutive or round-robin
}

// Survey is the topology of n ranks as me sees it. Node gives equal names to the ranks of one node.
func Survey(me, n int, node func(rank int) int) Topology {
	t := Topology{Consecutive: true}
	var leaders, neighbours []int
	numbers, nodeOf, home := map[int]int{}, make([]int32, n), node(me)
	for rank := range n {
		name := node(rank)
		number, known := numbers[name]
		if !known {
			number = len(leaders)
			numbers[name], leaders = number, append(leaders, rank)
		}
		if name == home {
			neighbours = append(neighbours, rank)
		}
		nodeOf[rank], t.Consecutive = int32(number), t.Consecutive && number == len(leaders)-1
	}
	t.Node, t.Leaders = group.ListOf(neighbours), group.ListOf(leaders)
	t.Local, t.Here = t.Node.Index(me), int(nodeOf[me])
	for rank := 0; rank < n && !t.Consecutive && t.nodeOf == nil; rank++ {
		if int(nodeOf[rank]) != rank%len(leaders) {
			t.nodeOf = nodeOf
		}
	}
	return t
}

// NodeOf is the number of a rank's node.
func (t *Topology) NodeOf(rank int) int {
	switch {
	case t.nodeOf != nil:
		return int(t.nodeOf[rank])
	case t.Consecutive:
		return sort.Search(t.Leaders.Len(), func(node int) bool { return t.Leaders.At(node) > rank }) - 1
	}
	return rank % t.Leaders.Len()
}

// Leads reports whether this rank is the leader of its node.
func (t *Topology) Leads() bool { return t.Local == 0 }

// OneNode reports whether all ranks are on one node.
func (t *Topology) OneNode() bool { return t.Leaders.Len() == 1 }
