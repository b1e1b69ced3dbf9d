//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// cluster is two hosts, a and b, each with an sshd and neither with any of the test's programs.
// The launcher runs on a. Its ssh reads only the cluster's own keys and configuration.
type cluster struct {
	*ranktest.Network
	dir   string
	sshds []int
}

// Port 2232 of b is a 32-bit machine, and port 2200 has a login script that prints.
const sshdConfig = `
HostKey DIR/key
AuthorizedKeysFile DIR/key.pub
PidFile none
StrictModes no
UsePAM no
UseDNS no
SetEnv TMPDIR=DIR/tmp GORACE=atexit_sleep_ms=0
Port 22
Port 2200
Port 2232
Match LocalPort 2200
	ForceCommand printf Welcome; exec sh -c "$SSH_ORIGINAL_COMMAND"
Match LocalPort 2232
	ForceCommand exec setarch linux32 sh -c "$SSH_ORIGINAL_COMMAND"
`

const sshConfig = `
Host a
	HostName 10.77.0.1
Host absent
	HostName 10.77.0.9
Host closed
	Port 2
Host small
	Port 2232
Host *
	HostName 10.77.0.2
	User tester
	IdentityFile DIR/key
	IdentitiesOnly yes
	IdentityAgent none
	HostKeyAlias cluster
	UserKnownHostsFile DIR/known_hosts
	GlobalKnownHostsFile /dev/null
	KexAlgorithms curve25519-sha256
	Ciphers aes128-gcm@openssh.com
`

// sshdScript gives sshd mounts of its own, which hide the folders that follow the cluster's.
const sshdScript = `
	mount -t tmpfs tmpfs /run && mkdir /run/sshd
	mount --bind "$1/passwd" /etc/passwd
	mount -t tmpfs -o "$2" tmpfs "$1/tmp"
	config=$1/sshd_config; shift 2
	for folder; do mount -t tmpfs tmpfs "$folder"; done
	exec "$0" -D -e -f "$config"`

func newCluster(t *testing.T) *cluster {
	sshd, errServer := exec.LookPath("/usr/sbin/sshd")
	if _, errClient := exec.LookPath("ssh"); errServer != nil || errClient != nil {
		t.Skip("OpenSSH's server and client are not both installed")
	}
	c := &cluster{Network: ranktest.NewNetwork(t), dir: t.TempDir()}
	c.Shell(t, 0, fmt.Sprintf(`cd %q && mkdir tmp && ssh-keygen -q -t ed25519 -N "" -f key && echo cluster "$(cat key.pub)" >known_hosts`, c.dir))
	c.write(t, "sshd_config", sshdConfig)
	c.write(t, "ssh_config", sshConfig)
	c.write(t, "passwd", "tester:*:0:0::DIR:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n")
	for host, tmpOptions := range []string{"exec", "noexec"} {
		command := slices.Concat(c.Enter(host),
			[]string{"unshare", "--mount", "sh", "-ec", sshdScript, sshd, c.dir, tmpOptions, filepath.Dir(self), binaries})
		server := newJob(t)
		server.spawn(nil, command...)
		t.Cleanup(server.running.Wait)
		server.await(3, `Server listening on 0\.0\.0\.0 .*`)
		c.sshds = append(c.sshds, server.cmds[0].Process.Pid)
	}
	return c
}

func (c *cluster) write(t *testing.T, name, text string) (path string) {
	path = filepath.Join(c.dir, name)
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIR", c.dir)), 0o700))
	return path
}

// run starts oriel run with the flags, which spaces part, and the command. When the test
// ends, the job must have left nothing on either host.
func (c *cluster) run(t *testing.T, flags string, command ...string) *job {
	j := newJob(t)
	j.spawn([]string{programMarker + "=1", neverSpin, "LOCAL_ONLY=1"}, slices.Concat(c.Enter(0),
		[]string{built(t, "oriel"), "run", "--ssh", "ssh -F " + c.dir + "/ssh_config"}, strings.Fields(flags), command)...)
	t.Cleanup(func() {
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			for _, pid := range c.processes() {
				assert.Fail(t, "a process is left", "%q", procFile(pid, "cmdline"))
			}
		}, deadline, 100*time.Millisecond)
		for _, sshd := range c.sshds {
			assert.Empty(t, mpi.Must(os.ReadDir(fmt.Sprintf("/proc/%d/root%s/tmp", sshd, c.dir))))
		}
	})
	return j
}

// processes is those on either host, other than the two that listen for ssh.
func (c *cluster) processes() (pids []int) {
	network := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
		return link
	}
	hosts := []string{network(c.sshds[0]), network(c.sshds[1])}
	for _, dir := range mpi.Must(filepath.Glob("/proc/[0-9]*")) {
		if pid := number(filepath.Base(dir)); slices.Contains(hosts, network(pid)) && !slices.Contains(c.sshds, pid) && alive(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// statusField is a field of a process's status, such as State.
func statusField(pid int, name string) string {
	_, rest, _ := strings.Cut(procFile(pid, "status"), "\n"+name+":\t")
	field, _, _ := strings.Cut(rest, "\n")
	return field
}

// awaitStopped returns once the processes are all stopped, or once none is.
func awaitStopped(t *testing.T, stopped bool, pids ...int) {
	require.Eventually(t, func() bool {
		return !slices.ContainsFunc(pids, func(pid int) bool { return strings.HasPrefix(statusField(pid, "State"), "T") != stopped })
	}, deadline, 5*time.Millisecond)
}

func (j *job) signal(sig syscall.Signal) { require.NoError(j.t, j.cmds[0].Process.Signal(sig)) }
