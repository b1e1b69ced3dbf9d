//go:build ofi && cgo && linux

package verbs

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// impatient shortens the wait for a greeting that won't be answered.
const impatient = "ORIEL_PEER_TIMEOUT=5s"

func onRig(t *testing.T) context.Context {
	if ranktest.Rig() == "" {
		t.Skip("needs the rig")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func output(t *testing.T, cmd *exec.Cmd) []string {
	t.Helper()
	text, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", text)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

// job runs a program on both guests, behind the words of wrapper.
func job(t *testing.T, n int, program string, env []string, wrapper ...string) *exec.Cmd {
	return ranktest.OnGuests(onRig(t), n, append(env, programMarker+"="+program), slices.Concat([]string{"--"}, wrapper, []string{mpi.Must(os.Executable())})...)
}

// locking is a wrapper that limits locked memory, which for root takes the loss of a capability too.
func locking(kib int) []string {
	return []string{"/usr/bin/prlimit", fmt.Sprint("--memlock=", kib<<10), "/usr/bin/setpriv", "--bounding-set=-ipc_lock"}
}

// addCard gives both guests the card rxe1 on an interface, which has the address subnet.(11+guest).
func addCard(t *testing.T, iface, subnet string) {
	onBoth := func(script string) {
		output(t, exec.CommandContext(onRig(t), "sh", "-ec", "guest=0; "+script))
		output(t, exec.CommandContext(onRig(t), "ssh", "guest1", "set -e; guest=1; "+script))
	}
	// Each card must answer ARP for its own address only.
	onBoth(fmt.Sprintf(`echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore; ip address add %s.$((11 + guest))/24 dev %s
		ip link set %[2]s mtu 9000 up; rdma link add rxe1 type rxe netdev %[2]s`, subnet, iface))
	t.Cleanup(func() {
		onBoth(fmt.Sprintf("rdma link delete rxe1; ip address flush dev %s; ip link set %[1]s down", iface))
	})
}

// warned checks that the job printed one warning, which matches pattern, and otherwise just the lines of want.
func warned(t *testing.T, lines []string, pattern string, want ...string) {
	t.Helper()
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "oriel: warning: ") })
	require.GreaterOrEqual(t, i, 0, "no warning in %q", lines)
	assert.Regexp(t, pattern, lines[i])
	t.Log(lines[i])
	assert.ElementsMatch(t, want, slices.Delete(lines, i, i+1))
}

var onTCP = []string{"rank 0: tcp []", "rank 1: tcp []"}

func TestDefaultsTakeRxM(t *testing.T) {
	assert.ElementsMatch(t, []string{"rank 0: fabric [rxe0]", "rank 1: fabric [rxe0]"}, output(t, job(t, 2, "put", nil)))
}

func TestRxDIsNoStandIn(t *testing.T) {
	lines := output(t, job(t, 2, "put", []string{"FI_UNIVERSE_SIZE=1024"})) // The user's setting wins, and the card refuses such a queue.
	warned(t, lines, "use TCP, not Fabric: rank 0: .*verbs;ofi_rxm on rxe0", onTCP...)
}

func TestLittleLockedMemoryMeansTCP(t *testing.T) {
	lines := output(t, job(t, 2, "put", []string{impatient}, locking(8192)...))
	warned(t, lines, `use TCP, not Fabric: rank 0: .*limited to 8192 KiB \(ulimit -l\)`, onTCP...)
}

func TestRefusedBuffersTravelAsFrames(t *testing.T) {
	assert.ElementsMatch(t, []string{"rank 0: fabric true", "rank 1: fabric true"}, output(t, job(t, 2, "refused", nil, locking(64<<10)...)))
}

func TestRegistrationsLastAsLongAsTheirPages(t *testing.T) {
	assert.Equal(t, slices.Repeat([]string{"same address: true, registrations: 1 and then 0"}, 4), output(t, job(t, 2, "new-pages", nil)))
}

func TestTwoCards(t *testing.T) {
	addCard(t, "eth1", "10.77.0")
	t.Run("ranks take them in turn", func(t *testing.T) {
		assert.ElementsMatch(t, []string{"rank 0: fabric [rxe0]", "rank 1: fabric [rxe1]", "rank 2: fabric [rxe0]", "rank 3: fabric [rxe1]"}, output(t, job(t, 4, "put", nil)))
	})
	t.Run("ORIEL_IFACE picks one", func(t *testing.T) {
		assert.ElementsMatch(t, []string{"rank 0: fabric [rxe1]", "rank 1: fabric [rxe1]"}, output(t, job(t, 2, "put", []string{"ORIEL_IFACE=eth1"})))
	})
	t.Run("or else TCP", func(t *testing.T) {
		lines := output(t, job(t, 2, "put", []string{"ORIEL_IFACE=eth0", "FI_VERBS_IFACE=eth1"}))
		warned(t, lines, "use TCP, not Fabric: rank 0: .*RDMA card and matches ORIEL_IFACE=eth0", onTCP...)
	})
}

func TestACardThatReachesNothing(t *testing.T) {
	addCard(t, "dummy0", "10.78.0")
	t.Run("means TCP", func(t *testing.T) {
		lines := output(t, job(t, 2, "put", []string{impatient, "ORIEL_IFACE=rxe1"}))
		warned(t, lines, "use TCP, not Fabric: rank 0: .*on rxe1 had no answer from rank 1", onTCP...)
	})
	t.Run("is an error if Fabric is forced", func(t *testing.T) {
		text, err := job(t, 2, "put", []string{impatient, "ORIEL_IFACE=rxe1", "ORIEL_ENGINE=fabric"}).CombinedOutput()
		assert.Error(t, err)
		assert.Equal(t, 1, strings.Count(string(text), "on rxe1 had no answer from rank 1"), "%s", text)
	})
	t.Run("is left out", func(t *testing.T) {
		warned(t, output(t, job(t, 4, "put", []string{"ORIEL_PEER_TIMEOUT=8s"})), "all ranks use their host's first card.* rank 3",
			"rank 0: fabric [rxe0]", "rank 1: fabric [rxe0]", "rank 2: fabric [rxe0]", "rank 3: fabric [rxe0]")
	})
}

func TestInfo(t *testing.T) {
	info := func(wrapper ...string) string {
		command := append(wrapper, ranktest.Rig()+"/oriel-ofi", "info")
		return strings.Join(output(t, exec.CommandContext(onRig(t), command[0], command[1:]...)), "\n")
	}
	assert.Contains(t, info(), "auto tries verbs;ofi_rxm on rxe0\n")
	assert.Contains(t, info(locking(8192)...), "on rxe0, but locked memory is limited to 8192 KiB (ulimit -l)")
	assert.Regexp(t, "auto takes TCP, since .* ORIEL_IFACE=eth9", info("env", "ORIEL_IFACE=eth9"))
}

// Each example checks its own results.
func TestExamples(t *testing.T) {
	onRig(t)
	examples := mpi.Must(filepath.Glob(ranktest.Rig() + "/examples/*"))
	require.NotEmpty(t, examples)
	for _, example := range examples {
		t.Run(filepath.Base(example), func(t *testing.T) {
			ranks := 2 // Each takes seconds to start on an emulated CPU.
			if filepath.Base(example) == "mpi3_rma" {
				ranks = 4
			}
			text := strings.Join(output(t, ranktest.OnGuests(onRig(t), ranks, nil, example)), "\n")
			assert.NotEmpty(t, text)
			assert.NotContains(t, text, "use TCP")
		})
	}
}

// Of the two jobs, one has no launcher, so that only Fabric can notice. This test is last, since the guest stays dead.
func TestKilledGuest(t *testing.T) {
	settings := []string{programMarker + "=forever", "ORIEL_PEER_TIMEOUT=8s", "ORIEL_SIZE=2", "ORIEL_ADDR=guest0:7000", "ORIEL_TOKEN=the-secret-of-this-job"}
	self := mpi.Must(os.Executable())
	start := func(cmd *exec.Cmd) (rest func() string) {
		var stderr strings.Builder
		stdout := bufio.NewReader(mpi.Must(cmd.StdoutPipe()))
		cmd.Stderr = &stderr
		require.NoError(t, cmd.Start())
		rest = func() string {
			_, _ = io.Copy(io.Discard, stdout)
			assert.Error(t, cmd.Wait())
			assert.Positive(t, cmd.ProcessState.ExitCode(), "it did not end by itself")
			return stderr.String()
		}
		if line, _ := stdout.ReadString('\n'); !strings.HasSuffix(line, ": fabric\n") {
			require.FailNow(t, "the job is not on Fabric", "%s%s", line, rest())
		}
		return rest
	}
	victim := exec.CommandContext(onRig(t), "ssh", slices.Concat([]string{"guest1", "env", "ORIEL_RANK=1", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}, settings, []string{self})...)
	require.NoError(t, victim.Start())
	alone := start(exec.CommandContext(onRig(t), "env", slices.Concat([]string{"ORIEL_RANK=0"}, settings, []string{self})...))
	launched := start(job(t, 2, "forever", settings[1:2:2]))

	// The guest is gone at once, with no packet to say so. So this ssh hears no more either.
	killer := exec.CommandContext(onRig(t), "ssh", "guest1", "/busybox poweroff -n -f")
	require.NoError(t, killer.Start())
	for _, message := range []string{alone(), launched()} {
		assert.Contains(t, message, "rank 1")
		t.Log(message)
	}
	for _, ssh := range []*exec.Cmd{victim, killer} {
		_, _ = ssh.Process.Kill(), ssh.Wait()
	}
}
