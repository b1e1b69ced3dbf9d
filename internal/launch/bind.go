package launch

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Binding is a way to give each rank CPUs of its own. No two ranks share a core.
type Binding string

// The bindings.
const (
	Unbound  Binding = ""
	BindCore Binding = "core" // one core, with its hardware threads
	BindNUMA Binding = "numa" // an equal share of the cores of one NUMA node
)

// core is the CPUs of one core that the launcher may use, and node the cores of one NUMA node.
type (
	core []int
	node []core
)

// assign returns the CPUs of each rank, or nil if ranks are not bound.
func (b Binding) assign(ranks int) ([][]int, error) {
	if b == Unbound {
		return nil, nil
	}
	nodes, err := usableNodes()
	if err != nil {
		return nil, errs.New(errs.Unsupported, "cannot bind ranks to CPUs: %v", err)
	}
	return b.divide(nodes, ranks)
}

func (b Binding) divide(nodes []node, ranks int) (cpus [][]int, err error) {
	cores := slices.Concat(nodes...)
	if ranks > len(cores) {
		return nil, errs.New(errs.Arg, "--bind %s needs a core for each of %d ranks, and the launcher may use %d: run fewer ranks, or leave them unbound",
			b, ranks, len(cores))
	}
	if b == BindCore {
		for _, c := range cores[:ranks] {
			cpus = append(cpus, c)
		}
		return cpus, nil
	}
	// Each rank goes to the node where its share would be largest.
	counts := make([]int, len(nodes))
	for range ranks {
		best := 0
		for i := range nodes {
			if len(nodes[i])*(counts[best]+1) > len(nodes[best])*(counts[i]+1) {
				best = i
			}
		}
		counts[best]++
	}
	for i, n := range nodes {
		for share := range counts[i] {
			cpus = append(cpus, slices.Concat(n[share*len(n)/counts[i]:(share+1)*len(n)/counts[i]]...))
		}
	}
	return cpus, nil
}

// readNodes groups the allowed CPUs, which ascend, as Linux describes them in /sys/devices/system/cpu.
func readNodes(sys fs.FS, allowed []int) ([]node, error) {
	type place struct {
		node     int
		siblings string
	}
	var order []place
	cores := map[place]core{}
	for _, cpu := range allowed {
		dir := "cpu" + strconv.Itoa(cpu)
		siblings, err := fs.ReadFile(sys, dir+"/topology/thread_siblings_list")
		if err != nil {
			return nil, fmt.Errorf("the system does not say which CPUs share a core: %w", err)
		}
		p := place{siblings: string(siblings)}
		if links, _ := fs.Glob(sys, dir+"/node[0-9]*"); len(links) > 0 { // a kernel without NUMA has none
			p.node, _ = strconv.Atoi(strings.TrimPrefix(path.Base(links[0]), "node"))
		}
		if cores[p] == nil {
			order = append(order, p)
		}
		cores[p] = append(cores[p], cpu)
	}
	slices.SortStableFunc(order, func(a, b place) int { return cmp.Compare(a.node, b.node) })
	var nodes []node
	for i, p := range order {
		if i == 0 || p.node != order[i-1].node {
			nodes = append(nodes, nil)
		}
		nodes[len(nodes)-1] = append(nodes[len(nodes)-1], cores[p])
	}
	return nodes, nil
}
