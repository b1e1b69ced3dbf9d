package host

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/auth"
)

// Identity is equal for processes that can share memory: those of one user and one
// kernel that see the same abstract sockets. Host names would not tell.
func Identity() [16]byte {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		boot = []byte(rand.Text()) // with nothing to go by, be a host of one
	}
	network, _ := os.Readlink("/proc/self/ns/net") // kernels without namespaces have no such link
	sum := sha256.Sum256(fmt.Appendf(boot, " %s %d", network, os.Geteuid()))
	return [16]byte(sum[:16])
}

// BootstrapSocket is the socket at which a host's leader hands out its memfd. Every rank
// opens one, because none knows yet who leads. It is abstract, and leaves no file.
type BootstrapSocket struct {
	Name     [16]byte
	listener *net.UnixListener
}

func socketAddress(name [16]byte) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@oriel-%x", name)}
}

// OpenBootstrapSocket opens a socket with a random name.
func OpenBootstrapSocket() (s *BootstrapSocket, err error) {
	s = &BootstrapSocket{}
	_, _ = rand.Read(s.Name[:]) // it never fails
	s.listener, err = net.ListenUnix("unix", socketAddress(s.Name))
	return s, err
}

// Close closes the socket.
func (s *BootstrapSocket) Close() { _ = s.listener.Close() }

// Join brings the host's processes together. Each stays connected to the leader,
// for a socket that closes is how they learn of a death.
func (s *BootstrapSocket) Join(p Peers) (*Host, error) {
	links := &links{conns: make([]*net.UnixConn, len(p.Ranks))}
	var fd int
	var err error
	if p.Self == 0 {
		if fd, err = shm.NewFile(); err == nil {
			if err = s.admit(p, fd, links); err != nil {
				_ = unix.Close(fd)
			}
		}
	} else {
		fd, err = callLeader(p, links)
	}
	if err != nil {
		links.close()
		return nil, err
	}
	space := shm.NewSharedSpace(fd)
	h, err := open(space, len(p.Ranks), false)
	if err != nil {
		links.close()
		space.Close()
		return nil, err
	}
	h.links = links
	for index, conn := range links.conns {
		if conn != nil {
			links.watchers.Go(func() { h.watch(p, index, conn) })
		}
	}
	return h, nil
}

// A pass is a rank's index and a proof that it knows the job's secret.
const passSize = 4 + sha256.Size

func pass(p Peers, index int) []byte {
	text := binary.LittleEndian.AppendUint32(nil, uint32(index))
	mac := hmac.New(sha256.New, p.Secret)
	mac.Write(slices.Concat([]byte("oriel bootstrap socket"), p.BootstrapSocket[:], text))
	return mac.Sum(text)
}

func (s *BootstrapSocket) admit(p Peers, fd int, links *links) error {
	_ = s.listener.SetDeadline(p.Deadline) // it fails only when closed, as Accept then does
	for missing := len(p.Ranks) - 1; missing > 0; {
		conn, err := s.listener.AcceptUnix()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			late := 1 + slices.Index(links.conns[1:], nil)
			return fmt.Errorf("rank %d did not come for this host's shared memory within ORIEL_START_TIMEOUT", p.Ranks[late])
		} else if err != nil {
			return fmt.Errorf("taking in this host's %d ranks: %w", len(p.Ranks), err)
		}
		index := checkPass(p, conn)
		if index <= 0 || index >= len(p.Ranks) || links.conns[index] != nil {
			_ = conn.Close()
			continue
		}
		links.conns[index] = conn
		if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil); err != nil {
			return fmt.Errorf("giving rank %d this host's shared memory: %w", p.Ranks[index], err)
		}
		// Descriptors in flight count against ulimit -n, so each is taken before the next is sent.
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			return fmt.Errorf("rank %d did not take this host's shared memory: %w", p.Ranks[index], err)
		}
		missing--
	}
	return nil
}

// checkPass is the index of the rank that calls on conn, or -1 for a stranger.
func checkPass(p Peers, conn *net.UnixConn) int {
	var shown [passSize]byte
	if auth.SameUser(conn) != nil || conn.SetDeadline(p.Deadline) != nil {
		return -1
	}
	if _, err := io.ReadFull(conn, shown[:]); err != nil {
		return -1
	}
	index := int(binary.LittleEndian.Uint32(shown[:]))
	if !hmac.Equal(shown[:], pass(p, index)) {
		return -1
	}
	return index
}

func callLeader(p Peers, links *links) (fd int, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("getting this host's shared memory from rank %d: %w", p.Ranks[0], err)
		}
	}()
	conn, err := net.DialUnix("unix", nil, socketAddress(p.BootstrapSocket))
	if err != nil {
		return -1, err
	}
	links.conns[0] = conn
	if auth.SameUser(conn) != nil {
		return -1, errors.New("its socket belongs to another user")
	}
	_ = conn.SetDeadline(p.Deadline) // it fails only when closed, as Write then does
	if _, err := conn.Write(pass(p, p.Self)); err != nil {
		return -1, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return -1, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return -1, errors.New("no descriptor came; ulimit -n may be too low")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return -1, err
	}
	_, _ = conn.Write([]byte{0}) // if the leader is gone, watch says so
	return fds[0], nil
}

// links is the connections on which nothing more is sent, by the index of the other end.
type links struct {
	conns    []*net.UnixConn
	watchers sync.WaitGroup
}

func (h *Host) watch(p Peers, index int, conn *net.UnixConn) {
	_ = conn.SetDeadline(time.Time{})
	_, err := conn.Read(make([]byte, 1))
	if !errors.Is(err, net.ErrClosed) && !h.ranks[index].left.Load() {
		h.Fail(p.Self, Failure{Rank: p.Ranks[index], Status: 1, Cause: "its process ended before Finalize"})
	}
}

func (l *links) close() {
	for _, conn := range l.conns {
		if conn != nil {
			_ = conn.Close()
		}
	}
	l.watchers.Wait()
}
