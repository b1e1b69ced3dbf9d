//go:build ofi && cgo && linux

package fabric

import (
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRanksAreSpreadOverEqualCardsOnly(t *testing.T) {
	fast := func(o *offer) { o.card.speed, o.card.network = 400, "InfiniBand" }
	chosen, err := choose([]offer{
		on("verbs;ofi_rxm", "slow", "192.0.2.1").with(fast).with(func(o *offer) { o.card.speed = 25 }),
		on("verbs;ofi_rxm", "first", "192.0.2.2").with(fast),
		on("verbs;ofi_rxm", "first", "192.0.2.3").with(fast),
		on("verbs;ofi_rxm", "unconfigured", "fe80::1").with(fast),
		on("verbs;ofi_rxm", "roce", "192.0.2.4").with(fast).with(func(o *offer) { o.card.network = "Ethernet" }),
		on("verbs;ofi_rxm", "second", "192.0.2.5").with(fast),
		on("tcp;ofi_rxm", "net0", "192.0.2.6"),
	}, Config{})
	require.NoError(t, err)
	assert.Equal(t, []string{"first", "second"}, namesOf(equalCards(chosen)))
	assert.Empty(t, equalCards(chosen[len(chosen)-1:]), "a socket is no card")
}

func TestNearestCards(t *testing.T) {
	// Nodes 0 and 1 are on one socket, and node 10 on another. Node 1 has no card.
	sys := fstest.MapFS{}
	for name, text := range map[string]string{
		"devices/system/node/node0/cpu0": "", "devices/system/node/node0/cpulist": "0\n", "devices/system/node/node0/distance": "10 12 32\n",
		"devices/system/node/node1/cpu1": "", "devices/system/node/node1/distance": "12 10 32\n",
		"devices/system/node/node10/cpu2": "", "devices/system/node/node10/distance": "32 32 10\n",
		"class/infiniband/a/device/numa_node":    "0\n",
		"class/infiniband/b/device/numa_node":    "0\n",
		"bus/pci/devices/0000:c1:00.0/numa_node": "10\n",
	} {
		sys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	cards := []card{{name: "a"}, {name: "b"}, {name: "c", pci: "0000:c1:00.0"}}
	nearest := func(sys fstest.MapFS, cpus ...int) []string {
		return namesOf(nearestCards(cards, sys, func(cpu int) bool { return slices.Contains(cpus, cpu) }))
	}
	assert.Equal(t, []string{"a", "b"}, nearest(sys, 0))
	assert.Equal(t, []string{"a", "b"}, nearest(sys, 1))
	assert.Equal(t, []string{"c"}, nearest(sys, 2))
	assert.Equal(t, []string{"a", "b", "c"}, nearest(sys, 0, 1, 2), "a rank that is not bound")
	assert.Equal(t, []string{"a", "b", "c"}, nearest(fstest.MapFS{}, 2), "a kernel without NUMA")
}
