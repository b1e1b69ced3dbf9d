package ranktest

import (
	"errors"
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

// NewNetwork lasts as long as the test, which it skips unless it may make namespaces.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	n := newNetwork(t)
	t.Cleanup(func() {
		for _, namespace := range n.namespaces {
			_ = namespace.Close()
		}
	})
	return n
}

func newNetwork(t testing.TB) *Network {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("making network namespaces needs root")
	}
	n := &Network{}
	for i := range n.namespaces {
		var err error
		n.namespaces[i], err = newNamespace()
		if errors.Is(err, unix.EPERM) {
			t.Skip("making network namespaces needs CAP_SYS_ADMIN")
		}
		require.NoError(t, err)
	}
	n.Cable(t, "eth0", "10.77.0")
	return n
}

// Cable joins the hosts by an interface of that name, on which host i has the address subnet.(i+1).
func (n *Network) Cable(t testing.TB, name, subnet string) {
	t.Helper()
	n.Shell(t, 0, fmt.Sprintf("ip link add %s type veth peer name %[1]s netns %s", name, n.path(1)))
	for i := range n.namespaces {
		n.Shell(t, i, fmt.Sprintf("ip address add %s.%d/24 dev %s && ip link set lo up && ip link set %[3]s up", subnet, i+1, name))
	}
	// The kernel marks a link as running up to a second later, and libfabric lists no other.
	for i := range n.namespaces {
		n.Shell(t, i, fmt.Sprintf(`timeout 20 sh -c 'until ip link show %s | grep -q "state UP"; do sleep 0.01; done'`, name))
	}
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

// Spread is the start of a command line that puts the lower half of the ranks on
// host 0 and the rest on host 1. Rank is a shell's expression for the process's rank.
func (n *Network) Spread(ranks int, rank string) []string {
	script := fmt.Sprintf(`net=%s; [ "%s" -lt %d ] && net=%s; exec nsenter --net="$net" "$@"`, n.path(1), rank, (ranks+1)/2, n.path(0))
	return []string{"sh", "-c", script, "sh"}
}

// Shell runs a script on a host.
func (n *Network) Shell(t testing.TB, host int, script string) {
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
		shared.network = newNetwork(t)
	}
	return shared.network.Spread(n, "$PMI_RANK")
}
