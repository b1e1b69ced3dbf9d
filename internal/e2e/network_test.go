//go:build linux

package e2e

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestOneHostOpensNoPortUnlessForced(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{}, {engine: backend.Copy}, {engine: backend.TCP}, {engine: backend.TCP, rendezvous: true}} {
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, 3, "hold")
			for _, pid := range j.pids(3) {
				assert.Equal(t, self+"\x00hold\x00", procFile(pid, "cmdline"), "no secret is among the arguments")
				listening, connected := tcpSockets(pid)
				if s.engine != backend.TCP {
					assert.Empty(t, append(listening, connected...))
					continue
				}
				assert.Len(t, listening, 1)
				for _, address := range append(listening, connected...) {
					assert.True(t, address.Addr().IsLoopback(), address)
				}
			}
			if !s.rendezvous {
				listening, connected := tcpSockets(j.cmds[0].Process.Pid)
				assert.Empty(t, append(listening, connected...), "the launcher's")
			}
			j.succeeds()
			assert.NotContains(t, j.String(), token)
		})
	}
}

func dial(t *testing.T, address string) (conn net.Conn) {
	require.Eventually(t, func() bool {
		var err error
		conn, err = net.Dial("tcp", address)
		return err == nil
	}, deadline, 5*time.Millisecond)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(deadline)))
	return conn
}

// hello opens the handshake of any version.
func hello(version uint32) []byte {
	return append(binary.BigEndian.AppendUint32([]byte("ORIL"), version), make([]byte, 32)...)
}

// pester calls on one of the job's own ports in every wrong way. Prefix is what precedes the handshake there.
func pester(t *testing.T, address string, prefix []byte, purpose string, version uint32, prove func(net.Conn, []byte, string, time.Time) error) {
	call := func(words []byte) net.Conn {
		conn := dial(t, address)
		_, _ = conn.Write(append(bytes.Clone(prefix), words...)) // it may be dropped part of the way
		return conn
	}
	untilDropped := func(conn net.Conn) []byte {
		heard, err := io.ReadAll(conn)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		return heard
	}
	wrong := call(nil)
	assert.ErrorIs(t, prove(wrong, []byte("another secret"), purpose, time.Now().Add(deadline)), auth.ErrSecret)
	assert.Empty(t, untilDropped(wrong))
	assert.Empty(t, untilDropped(call(bytes.Repeat([]byte("rubbish\xff"), 1000))))
	assert.True(t, bytes.HasPrefix(untilDropped(call(hello(version+1))), hello(version)[:8]), "it names its version")

	silent := dial(t, address)
	for range 130 { // more than are held at once, which spares the test ten seconds
		dial(t, address)
	}
	assert.Empty(t, untilDropped(silent))
}

func TestStrangersAtARanksPortAreDropped(t *testing.T) {
	t.Parallel()
	j := setup{engine: backend.TCP}.start(t, 4, "hold")
	listening, _ := tcpSockets(j.pids(4)[3])
	require.Len(t, listening, 1)
	pester(t, listening[0].String(), []byte{0, 0, 0, 0}, "tcp from rank 0 to rank 3", auth.Version,
		func(conn net.Conn, secret []byte, purpose string, deadline time.Time) error {
			return auth.Prove(conn, secret, purpose, deadline, func() (bool, error) { return false, nil })
		})
	j.succeeds()
}

func TestStrangersAtTheRendezvousAreDropped(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	spawn := func(j *job, rank int, env ...string) *job {
		j.spawn(append(append(rendezvous(rank, 2, address), programMarker+"=1"), env...), self, "hold")
		return j
	}
	j := spawn(newJob(t), 0)
	for setting, want := range map[string]string{"ORIEL_TOKEN=another": "has another ORIEL_TOKEN", "ORIEL_TOKEN=": "ORIEL_TOKEN is not set"} {
		stranger := spawn(newJob(t), 1, setting)
		assert.Equal(t, []int{1}, stranger.wait())
		assert.Contains(t, stranger.message(), want)
	}
	pester(t, address, nil, "any purpose", auth.BootVersion, auth.ProveBoot)
	spawn(j, 1).succeeds()
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	t.Parallel()
	future, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer future.Close()
	require.NoError(t, future.(*net.TCPListener).SetDeadline(time.Now().Add(deadline)))
	j := newJob(t)
	j.spawn(append(rendezvous(1, 2, future.Addr().String()), programMarker+"=1"), self, "hold")
	conn, err := future.Accept()
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(hello(999))
	require.NoError(t, err)
	assert.Equal(t, []int{1}, j.wait())
	assert.Contains(t, j.message(), fmt.Sprintf("this end speaks version %d and the other version 999", auth.BootVersion))
}

// Each host has a second cable, an address that leads nowhere, and one that the other has too.
func manyAddresses(t *testing.T) *ranktest.Network {
	network := ranktest.NewNetwork(t)
	network.Cable(t, "eth1", "10.88.0")
	for host := range 2 {
		network.Shell(t, host, fmt.Sprintf(`ip link add docker0 type veth peer name nowhere &&
			ip address add 172.17.0.1/16 dev docker0 && ip address add 10.9%d.0.1/24 dev nowhere &&
			ip link set docker0 up && ip link set nowhere up`, host))
	}
	return network
}

func TestHostsWithSeveralAddresses(t *testing.T) {
	t.Parallel()
	for iface, want := range map[string]string{"": `^10\.(77|88)\.`, "eth1": `^10\.88\.`, "10.77.0.0/24": `^10\.77\.`} {
		inParallel(t, "ORIEL_IFACE="+iface, func(t *testing.T) {
			j := setup{twoHosts: true, network: manyAddresses(t), env: []string{"ORIEL_IFACE=" + iface}}.start(t, 2, "hold")
			for _, pid := range j.pids(2) {
				listening, connected := tcpSockets(pid)
				require.NotEmpty(t, connected)
				if iface == "" {
					assert.Regexp(t, "(?m)"+want, strings.Join(strings.Fields(strings.Trim(fmt.Sprint(connected), "[]")), "\n"))
					continue
				}
				for _, address := range append(listening, connected...) {
					assert.Regexp(t, want, address.String())
				}
			}
			j.succeeds()
		})
	}
	inParallel(t, "no such interface", func(t *testing.T) {
		j := setup{twoHosts: true, env: []string{"ORIEL_IFACE=ib0"}}.start(t, 2, "hold")
		assert.Equal(t, []int{1}, j.wait())
		assert.Regexp(t, `ORIEL_IFACE=ib0 matches no interface .* eth0 \(10\.77\.0\.[12]/24\)`, j.message())
	})
}

// placement prints what a rank makes of where it is.
func placement(world *mpi.Comm, _ []string) error {
	host := mpi.Must(world.SplitShared(0))
	allocated := mpi.Must(win.Allocate(8, 1, nil, world))
	created := mpi.Must(win.Create(mpi.Val(new(0)), 1, nil, world))
	var engines []string
	for rank := range world.Size() {
		if rank != world.Rank() {
			engines = append(engines, fmt.Sprint(allocated.Engine(rank), "/", created.Engine(rank)))
		}
	}
	refused := errors.Is(errorOf(win.AllocateShared(8, 1, nil, world)), mpi.ErrRMAShared)
	fmt.Printf("%d: with %v, by %v, refused %t\n", world.Rank(), mpi.Must(mpi.AllgatherValue(host, world.Rank())), engines, refused)
	return errorOf(win.AllocateShared(8, 1, nil, host))
}

func TestPlacementFollowsTheRealHosts(t *testing.T) {
	t.Parallel()
	for _, rendezvous := range []bool{false, true} {
		s := setup{twoHosts: true, rendezvous: rendezvous}
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, 4, "placement")
			j.succeeds()
			assert.ElementsMatch(t, []string{
				"0: with [0 1], by [direct/copy tcp/tcp tcp/tcp], refused true",
				"1: with [0 1], by [direct/copy tcp/tcp tcp/tcp], refused true",
				"2: with [2 3], by [tcp/tcp tcp/tcp direct/copy], refused true",
				"3: with [2 3], by [tcp/tcp tcp/tcp direct/copy], refused true",
			}, strings.Split(strings.TrimSpace(j.String()), "\n"))
		})
	}
	inParallel(t, "one host with TCP forced", func(t *testing.T) {
		j := setup{engine: backend.TCP}.start(t, 2, "placement")
		j.succeeds()
		assert.Contains(t, j.String(), "1: with [0 1], by [tcp/tcp], refused false")
	})
}
