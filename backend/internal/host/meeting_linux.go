package host

// A host is the ranks that can reach one abstract socket, which is named after the job's secret and the user. So
// no name or id of a machine is trusted, and copies of one machine are different hosts.
//
// The first rank to bind the socket is the convener. It gives the host's memfd to each rank that calls, and then
// reads the launcher's tables on behalf of all. Each stays connected to it, for a socket that closes tells of a death.

import (
	"cmp"
	"crypto/hmac"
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
	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Meeting is a host's processes at start-up. Each calls Share as often as the others do, and then Open or Close.
type Meeting struct {
	// Convener is the rank that speaks for the host.
	Convener int

	rank    int
	secret  []byte
	timeout time.Duration
	space   *shm.Space
	end     int // of the space's last chunk
	links   *links

	adjourn func() error // on the convener, ends the admission of ranks and says how it went
}

var order = binary.LittleEndian

// Meet finds the job's other ranks on this host. The convener does not wait for them.
func Meet(rank int, secret []byte, timeout time.Duration) (*Meeting, error) {
	m := &Meeting{rank: rank, secret: secret, timeout: timeout, links: &links{conns: map[int]*net.UnixConn{}}}
	address := m.address()
	for pause, waited := 100*time.Microsecond, time.Duration(0); ; pause, waited = min(2*pause, 50*time.Millisecond), waited+pause {
		listener, err := net.ListenUnix("unix", address)
		if err == nil {
			err = m.convene(listener)
		} else if errors.Is(err, unix.EADDRINUSE) {
			err = m.attend(address)
		}
		if err == nil {
			return m, nil
		}
		// The convener may have yet to listen, or have a full queue. If it has gone, the launcher will say so.
		again := []error{unix.ECONNREFUSED, unix.EAGAIN, unix.ECONNRESET, unix.EPIPE, io.EOF}
		if waited > timeout || !slices.ContainsFunc(again, func(e error) bool { return errors.Is(err, e) }) {
			return nil, fmt.Errorf("getting this host's shared memory: %w", err)
		}
		time.Sleep(pause)
	}
}

func (m *Meeting) address() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@oriel-%x", m.sign("host of user", os.Geteuid())[:16])}
}

func (m *Meeting) sign(purpose string, n int) []byte {
	mac := hmac.New(sha256.New, m.secret)
	_, _ = fmt.Fprint(mac, "oriel ", purpose, " ", n)
	return mac.Sum(nil)
}

// A pass is a rank and a proof that it knows the job's secret.
const passSize = 4 + sha256.Size

func (m *Meeting) pass(rank int) []byte {
	return append(order.AppendUint32(nil, uint32(rank)), m.sign("pass of rank", rank)...)
}

// within runs talk, and cuts it short after the start timeout.
func (m *Meeting) within(conn *net.UnixConn, talk func() error) error {
	stop := awake.AfterFunc(m.timeout, func() { _ = conn.SetDeadline(time.Now()) })
	err := talk()
	if !stop() {
		return fmt.Errorf("no answer within %v (ORIEL_START_TIMEOUT)", m.timeout)
	}
	return err
}

func (m *Meeting) convene(listener *net.UnixListener) error {
	fd, err := shm.NewFile()
	if err != nil {
		_ = listener.Close()
		return err
	}
	m.Convener, m.space = m.rank, shm.NewSharedSpace(fd)
	outcome := make(chan error, 1)
	go func() {
		defer listener.Close()
		outcome <- m.admitAll(listener, fd)
	}()
	m.adjourn = sync.OnceValue(func() error {
		_ = listener.Close()
		return <-outcome
	})
	return nil
}

// admitAll takes one rank at a time, because descriptors in flight count against ulimit -n.
func (m *Meeting) admitAll(listener *net.UnixListener, fd int) error {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return fmt.Errorf("taking in more than %d ranks on this host: %w", len(m.links.conns), err)
		}
		if m.within(conn, func() error { return m.admit(conn, fd) }) != nil {
			_ = conn.Close() // It is a stranger, or a rank that has died.
		}
	}
}

func (m *Meeting) admit(conn *net.UnixConn, fd int) error {
	var shown [passSize]byte
	if err := auth.SameUser(conn); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, shown[:]); err != nil {
		return err
	}
	rank := int(order.Uint32(shown[:]))
	if !hmac.Equal(shown[:], m.pass(rank)) || m.links.conns[rank] != nil {
		return auth.ErrSecret
	}
	if _, _, err := conn.WriteMsgUnix(order.AppendUint32(nil, uint32(m.rank)), unix.UnixRights(fd), nil); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return err
	}
	m.links.conns[rank] = conn
	return nil
}

func (m *Meeting) attend(address *net.UnixAddr) error {
	conn, err := net.DialUnix("unix", nil, address)
	if err != nil {
		return err
	}
	if err := m.within(conn, func() error { return m.takeFile(conn) }); err != nil {
		_ = conn.Close()
		return err
	}
	m.links.conns[m.Convener] = conn
	return nil
}

func (m *Meeting) takeFile(conn *net.UnixConn) error {
	if err := auth.SameUser(conn); err != nil {
		return err
	}
	if _, err := conn.Write(m.pass(m.rank)); err != nil {
		return err
	}
	convener, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(convener, control)
	if err != nil {
		return err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return errors.New("no descriptor came; ulimit -n may be too low")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return err
	}
	_, _ = conn.Write([]byte{0}) // If the convener is gone, Share says so.
	m.Convener, m.space = int(order.Uint32(convener)), shm.NewSharedSpace(fds[0])
	return nil
}

// notice is how the convener ends a Share. It gives the size of the next chunk's contents, or of the text that follows.
type notice struct {
	Size  int64
	Class int64 // of the error, or 0
}

// Share returns to every rank what the convener's compute returns, with the bytes in shared memory. They must not be changed,
// and last as long as the host. Before it returns for the first time, compute must know that every rank has been through Meet.
func (m *Meeting) Share(compute func() ([]byte, error)) ([]byte, error) {
	if m.rank != m.Convener {
		return m.hear(m.links.conns[m.Convener])
	}
	table, err := compute()
	var mem []byte
	if err = cmp.Or(m.adjourn(), err); err == nil {
		mem, err = m.space.Create(m.nextChunk(len(table)))
	}
	n, text := notice{Size: int64(copy(mem, table))}, ""
	if err != nil {
		text = errs.Detail(err)
		n = notice{int64(len(text)), int64(errs.ClassOf(err))}
	}
	message, _ := binary.Append(nil, order, n) // Its size is fixed.
	message = append(message, text...)
	for _, conn := range m.links.conns {
		_, _ = conn.Write(message) // The launcher or a watcher tells of a rank that has died.
	}
	if err != nil {
		return nil, err
	}
	return mem[:len(table)], nil
}

func (m *Meeting) hear(conn *net.UnixConn) ([]byte, error) {
	var n notice
	var text []byte
	err := m.within(conn, func() error {
		err := binary.Read(conn, order, &n)
		if err == nil && n.Class != 0 {
			text, err = io.ReadAll(io.LimitReader(conn, n.Size))
		}
		return err
	})
	switch {
	case err != nil:
		return nil, errs.New(errs.ProcFailed, "rank %d left the job during start-up: %v", m.Convener, err)
	case n.Class != 0:
		return nil, errs.New(errs.Class(n.Class), "%s", text)
	}
	return m.space.Map(shm.Location{Chunk: m.nextChunk(int(n.Size))}, int(n.Size))
}

func (m *Meeting) nextChunk(size int) shm.ChunkID {
	id := shm.ChunkID{Start: m.end, Size: shm.RoundChunk(size)}
	m.end += id.Size
	return id
}

// Open ends the meeting, and returns the host of ranks, among which this one has the index self.
func (m *Meeting) Open(ranks []int, self int) (*Host, error) {
	h, err := open(m.space, m.end, len(ranks), false)
	if err != nil {
		return nil, err
	}
	h.links = m.links
	err = m.links.watch(func(rank int) {
		if index, _ := slices.BinarySearch(ranks, rank); !h.ranks[index].left.Load() {
			h.Fail(self, Failure{Rank: rank, Status: 1, Cause: "its process ended before Finalize"})
		}
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Close ends a meeting that Open has not.
func (m *Meeting) Close() {
	if m.adjourn != nil {
		_ = m.adjourn()
	}
	m.links.close()
	m.space.Close()
}
