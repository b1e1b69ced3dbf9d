package ranktest

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Network is two hosts, which are network namespaces joined by a cable. They have
// no names, and so vanish with the process. Host i has the address 10.77.0.(i+1) on eth0.
type Network struct{ namespaces [2]*os.File }

// NewNetwork skips the test unless it may make namespaces.
func NewNetwork(t *testing.T) *Network {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("making network namespaces needs root")
	}
	n := &Network{}
	for i := range n.namespaces {
		var err error
		n.namespaces[i], err = newNamespace()
		require.NoError(t, err)
	}
	n.Shell(t, 0, "ip link add eth0 type veth peer name eth0 netns "+n.path(1))
	for i := range n.namespaces {
		n.Shell(t, i, fmt.Sprintf("ip address add 10.77.0.%d/24 dev eth0 && ip link set lo up && ip link set eth0 up", i+1))
	}
	return n
}

func newNamespace() (namespace *os.File, err error) {
	var done sync.WaitGroup
	done.Go(func() {
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer home.Close()
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread() // or else the thread ends with the goroutine
		}
	})
	done.Wait()
	return namespace, err
}

func (n *Network) path(host int) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.namespaces[host].Fd())
}

// Enter is the start of a command line that runs its rest on a host.
func (n *Network) Enter(host int) []string { return []string{"nsenter", "--net=" + n.path(host)} }

// Shell runs a script on a host.
func (n *Network) Shell(t *testing.T, host int, script string) {
	t.Helper()
	command := append(n.Enter(host), "sh", "-c", script)
	output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	require.NoError(t, err, "%s: %s", script, output)
}

var shared struct {
	sync.Mutex
	network *Network
}

// enterHosts is the start of a command line that puts each of n ranks on its host.
func enterHosts(t *testing.T, n int) []string {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.network == nil {
		shared.network = NewNetwork(t)
	}
	script := fmt.Sprintf(`net=%s; [ "$PMI_RANK" -lt %d ] && net=%s; exec nsenter --net="$net" "$@"`,
		shared.network.path(1), (n+1)/2, shared.network.path(0))
	return []string{"sh", "-c", script, "sh"}
}
