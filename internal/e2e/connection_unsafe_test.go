//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/mpi"
)

func init() { programs["mishap"] = managed(mishap) }

// mishap lets something happen to rank 3 as it talks to rank 6, which is no partner of its in a barrier among 8.
func mishap(world *mpi.Comm, args []string) error {
	from, to := 3, 6
	if args[0] == "accept" {
		from, to = to, from
	}
	talk := func() (err error) {
		switch world.Rank() {
		case from:
			err = world.Send(mpi.Val(new(0)), to, 0)
		case to:
			_, err = world.Recv(mpi.Val(new(0)), mpi.AnySource, 0)
		}
		return cmp.Or(err, world.Barrier())
	}
	err := cmp.Or(world.Barrier(), world.Barrier()) // after the second, the connections of the first are open
	before := descriptors(os.Getpid())
	switch {
	case err != nil:
	case args[0] == "reset":
		if err = talk(); err == nil && world.Rank() == 3 {
			err = resetNewSocket(before)
		}
	case world.Rank() == 3:
		err = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: 3})
	}
	return cmp.Or(err, world.Barrier(), talk())
}

// resetNewSocket does to a connection what a firewall may.
func resetNewSocket(old []string) error {
	for fd := range 100 {
		if file, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); strings.HasPrefix(file, "socket:") && !slices.Contains(old, file) {
			nowhere := unix.RawSockaddr{Family: unix.AF_UNSPEC}
			if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere)); errno != 0 {
				return errno
			}
			return nil
		}
	}
	return errors.New("no socket is new")
}

func TestAFailedConnectionNamesTheRankAndTheCause(t *testing.T) {
	t.Parallel()
	for what, want := range map[string]string{
		"dial":   `^rank 3 failed: it could not connect to rank 6: too many open files \(ulimit -n\)$`,
		"accept": `^rank 3 failed: it could not accept a peer's connection: too many open files \(ulimit -n\)$`,
		"reset":  `(rank 3 reports: the TCP connection to rank 6|rank 6 reports: the TCP connection to rank 3) has ended: connection reset by peer$`,
	} {
		for _, rendezvous := range []bool{false, true} {
			s := setup{engine: backend.TCP, rendezvous: rendezvous, env: []string{neverSpin}}
			inParallel(t, what+"/"+s.String(), func(t *testing.T) {
				j := s.start(t, 8, "mishap", what)
				assert.NotContains(t, j.wait(), 0)
				assert.Regexp(t, want, j.message())
			})
		}
	}
}
