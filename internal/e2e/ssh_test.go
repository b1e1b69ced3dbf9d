//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
)

// The cases take turns, so that each can check that it has left nothing on the hosts.
func TestHostsOverSSH(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for name, test := range map[string]func(*testing.T, *cluster){
		"example":        sshExample,
		"text":           sshKeepsText,
		"unread input":   sshInputIsLeftUnread,
		"cut cable":      sshCableIsCut,
		"no copy":        sshWithoutCopying,
		"secrets":        sshKeepsSecretsOffCommandLines,
		"signals":        sshForwardsSignals,
		"failure":        sshReportsAFailure,
		"profile":        sshProfileLandsHere,
		"bad hosts":      sshNamesBadHosts,
		"killed":         sshLauncherIsKilled,
		"killed in copy": sshLauncherIsKilledWhileCopying,
		"lost agent":     sshAgentIsEnded,
		"silent agent":   sshAgentIsSilent,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

func sshExample(t *testing.T, c *cluster) {
	hostfile := c.write(t, "hostfile", "a:2\nb slots=2 port=2200 # prints at login\n")
	checkExample(t, c.run(t, "--hostfile "+hostfile, built(t, "mpi3_rma")))
}

func sshKeepsText(t *testing.T, c *cluster) {
	args := []string{"a b", `'"`, "$(echo x);`echo y`", "", `\*`, "-n", "é\xff"}
	script := c.write(t, "show", `#!/bin/sh
		printf '<%s>' "$WORD" "$LOCAL_ONLY" "$PWD" "$(echo $SSH_CONNECTION | cut -d' ' -f3)" "$(cat)" "$@" >&$((1 + PMI_RANK % 2))
		sleep 1000 &`)
	j := c.run(t, "-n 3 --hosts b,a --tag-output", slices.Concat([]string{"-x", "WORD=$HOME 'x'", script}, args)...)
	_, err := io.WriteString(j.stdin.(io.Writer), "typed")
	require.NoError(t, err)
	j.succeeds()
	var want []string
	for rank, rest := range []string{"<10.77.0.2><typed>", "<10.77.0.2><>", "<10.77.0.1><>"} {
		want = append(want, fmt.Sprintf("[%d] <$HOME 'x'><><%s>%s<%s>", rank, mpi.Must(os.Getwd()), rest, strings.Join(args, "><")))
	}
	assert.ElementsMatch(t, want, strings.Split(j.String(), "\n"))
}

func sshInputIsLeftUnread(t *testing.T, c *cluster) {
	j := c.run(t, "--hosts b --no-copy sh -c", "head -c 3; exec <&-; sleep 0.2; echo")
	go func() { _, _ = io.WriteString(j.stdin.(io.Writer), strings.Repeat("x", 1<<20)) }()
	assert.Equal(t, []int{0}, j.wait())
	assert.Equal(t, "xxx\n", j.String())
}

func sshWithoutCopying(t *testing.T, c *cluster) {
	j := c.run(t, "--hosts a,b --no-copy -n 1 echo first : -n 1 readlink /proc/self/exe")
	j.succeeds()
	assert.Len(t, j.lines("first|/.*bin/readlink"), 2, "%s", j)

	j = c.run(t, "--hosts b --no-copy", built(t, "mpi3_rma"))
	assert.Equal(t, []int{127}, j.wait())
	assert.Regexp(t, "^on host b: cannot run .*mpi3_rma", j.message())
}

func sshKeepsSecretsOffCommandLines(t *testing.T, c *cluster) {
	const askSecret = `echo cmd=init pmi_version=1 >&3; read -r reply <&3; echo "secret ${reply##*secret=}"
		cat; echo cmd=finalize >&3; read -r reply <&3`
	j := c.run(t, "--hosts b -x ORIEL_TOKEN="+token+" --no-copy sh -c", askSecret)
	secret := j.await(1, `secret (\S{40,}).*`)[0][1]
	for _, pid := range c.processes() {
		if line := procFile(pid, "cmdline"); pid != j.cmds[0].Process.Pid {
			assert.NotContains(t, line, secret)
			assert.NotContains(t, line, token)
		}
	}
	j.succeeds()
}

func sshForwardsSignals(t *testing.T, c *cluster) {
	j := c.run(t, "--hosts a,b", self, "hold")
	pids := append(j.pids(2), j.cmds[0].Process.Pid)
	j.signal(syscall.SIGTSTP)
	awaitStopped(t, true, pids...)
	j.signal(syscall.SIGCONT)
	awaitStopped(t, false, pids...)
	j.signal(syscall.SIGINT)
	assert.Equal(t, []int{130}, j.wait(), "%s", j)
	assert.Empty(t, j.lines("oriel: .*"))
}

func sshReportsAFailure(t *testing.T, c *cluster) {
	j := c.run(t, "-n 4 --hosts a,b", append([]string{self, "fail"}, failure("kill", "barrier", 3)...)...)
	assert.Equal(t, []int{137}, j.wait())
	assert.Regexp(t, "^rank 3 was killed by SIGKILL", j.message())

	j = c.run(t, "--hosts a,b --grace 1h --no-copy sh -c", `[ $PMI_RANK = 1 ] && exit 7; cat; sleep 0.2; echo saved`)
	j.await(1, "oriel: rank 1 exited with status 7")
	require.NoError(t, j.stdin.Close())
	assert.Equal(t, []int{7}, j.wait())
	assert.Equal(t, "oriel: rank 1 exited with status 7\nsaved\n", j.String())

	j = c.run(t, "--hosts b", c.write(t, "orphan", "#!/absent\n"))
	assert.Equal(t, []int{127}, j.wait())
	assert.Regexp(t, "^on host b: cannot run .*orphan as rank 0: its interpreter", j.message())
}

func sshNamesBadHosts(t *testing.T, c *cluster) {
	for flags, want := range map[string]string{
		"--hosts a,closed":                          "^cannot reach host closed: .*Connection refused",
		"--hosts nobody@b":                          "^cannot reach host nobody@b: .*Permission denied",
		"--hosts small,a":                           `^host small is "Linux \w+" and this one "Linux \w+"`,
		"--hosts absent -x ORIEL_START_TIMEOUT=0.2": `^host absent was not ready within 200ms`,
	} {
		j := c.run(t, flags, "echo", "started")
		assert.Equal(t, []int{1}, j.wait(), flags)
		assert.Regexp(t, want, j.message())
		assert.Empty(t, j.lines("started"), "no rank starts until every host is ready")
	}
}

// sleepers is a rank on each host that has a child, and that only SIGKILL ends.
func (c *cluster) sleepers(t *testing.T, flags ...string) (j *job, pids []int) {
	j = c.run(t, strings.Join(flags, " ")+" --hosts a,b --no-copy sh -c", `trap '' HUP TERM; sleep 1000 & echo rank $PMI_RANK is process $$; wait`)
	return j, j.pids(2)
}

func sshLauncherIsKilled(t *testing.T, c *cluster) {
	j, _ := c.sleepers(t)
	j.signal(syscall.SIGKILL)
	assert.Equal(t, []int{137}, j.wait())
}

func sshLauncherIsKilledWhileCopying(t *testing.T, c *cluster) {
	c.Shell(t, 0, "tc qdisc add dev eth0 root tbf rate 8mbit burst 16k latency 10ms")
	defer c.Shell(t, 0, "tc qdisc delete dev eth0 root")
	j := c.run(t, "--hosts b true")
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(c.processes(), func(pid int) bool { return procFile(pid, "comm") == "head\n" })
	}, deadline, 100*time.Millisecond)
	j.signal(syscall.SIGKILL)
	assert.Equal(t, []int{137}, j.wait())
}

func sshAgentIsEnded(t *testing.T, c *cluster) {
	j, pids := c.sleepers(t)
	require.NoError(t, syscall.Kill(number(statusField(pids[1], "PPid")), syscall.SIGTERM))
	assert.Equal(t, []int{1}, j.wait())
	assert.Regexp(t, "^lost host b, which ran rank 1: .*terminated", j.message())
}

func sshAgentIsSilent(t *testing.T, c *cluster) {
	j, pids := c.sleepers(t)
	agent := number(statusField(pids[1], "PPid"))
	require.NoError(t, syscall.Kill(agent, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(agent, syscall.SIGCONT) }()
	require.NoError(t, syscall.Kill(pids[0], syscall.SIGKILL))
	assert.Equal(t, []int{137}, j.wait())
	assert.Regexp(t, "^rank 0 was killed", j.message())
}

func sshCableIsCut(t *testing.T, c *cluster) {
	j, _ := c.sleepers(t, "-x ORIEL_PEER_TIMEOUT=3")
	c.Shell(t, 1, "ip link set eth0 down")
	defer c.Shell(t, 0, "ip neighbour flush dev eth0")
	defer c.Shell(t, 1, "ip link set eth0 up")
	assert.Equal(t, []int{1}, j.wait())
	assert.Regexp(t, "^lost host b, which ran rank 1: .*not responding", j.message())
}
