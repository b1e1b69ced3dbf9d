//go:build linux

package e2e

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
)

func init() { programs["hold-as-two-users"] = holdAsTwoUsers }

// Each host gets a /proc that says what the other's does, as on machines restored from one snapshot.
func TestCopiesOfAMachineAreTwoHosts(t *testing.T) {
	t.Parallel()
	const disguise = `mount -t tmpfs none /proc && mkdir -p /proc/sys/kernel/random /proc/self/ns &&
		echo 1 > /proc/sys/kernel/random/boot_id && ln -s 'net:[1]' /proc/self/ns/net && exec "$@"`
	j := newJob(t)
	j.spawn([]string{programMarker + "=1"}, slices.Concat([]string{built(t, "oriel"), "run", "-n", "2"},
		ranktest.NewNetwork(t).Spread(2, "$PMI_RANK"), []string{"unshare", "--mount", "sh", "-c", disguise, "sh", self, "placement"})...)
	j.succeeds()
	assert.Contains(t, j.String(), "1: with [1], by [tcp/tcp], refused true")
}

func holdAsTwoUsers(args []string) {
	const nobody = 65534
	if os.Getenv("PMI_RANK") == "1" && syscall.Seteuid(nobody) != nil {
		os.Exit(1)
	}
	managed(hold)(args)
}

// Ranks of two users share no memory, as no processes do on macOS and Windows.
func TestHostsOnOneMachineListenOnLoopback(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.spawn([]string{programMarker + "=1"}, append(ranktest.NewNetwork(t).Enter(0), built(t, "oriel"), "run", "-n", "2", self, "hold-as-two-users")...)
	for _, pid := range j.pids(2) {
		listening, _ := tcpSockets(pid)
		require.Len(t, listening, 1)
		assert.True(t, listening[0].Addr().IsLoopback(), listening[0])
	}
	j.succeeds()
}
