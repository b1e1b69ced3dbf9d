package auth

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var secret = []byte("the secret of the job under test")

func soon() time.Time { return time.Now().Add(20 * time.Second) }

// tap records what is written to a connection, and its last deadline.
type tap struct {
	net.Conn
	sent     bytes.Buffer
	deadline time.Time
}

func (c *tap) Write(p []byte) (int, error) {
	c.sent.Write(p)
	return c.Conn.Write(p)
}

func (c *tap) SetDeadline(t time.Time) error {
	c.deadline = t
	return c.Conn.SetDeadline(t)
}

// meet runs a dialer with the settings given against a normal acceptor.
func meet(h handshake) (dialer, acceptor *tap, proveErr, verifyErr error) {
	a, b := net.Pipe()
	dialer, acceptor = &tap{Conn: a}, &tap{Conn: b}
	h.conn = dialer
	verified := make(chan error)
	go func() { verified <- Verify(acceptor, secret, "test", soon()) }()
	proveErr = h.run(handshake.prove, soon())
	return dialer, acceptor, proveErr, <-verified
}

// script is a peer that says fixed bytes, whatever it hears.
type script struct {
	net.Conn
	says *bytes.Reader
}

func saying(p []byte) script                { return script{says: bytes.NewReader(p)} }
func (s script) Read(p []byte) (int, error) { return s.says.Read(p) }
func (script) Write(p []byte) (int, error)  { return len(p), nil }
func (script) SetDeadline(time.Time) error  { return nil }

// mirror is a peer that says back what it hears.
type mirror struct {
	script
	heard bytes.Buffer
}

func (m *mirror) Read(p []byte) (int, error)  { return m.heard.Read(p) }
func (m *mirror) Write(p []byte) (int, error) { return m.heard.Write(p) }

func TestSameSecret(t *testing.T) {
	dialer, acceptor, proveErr, verifyErr := meet(handshake{nil, secret, "test", Version})
	require.NoError(t, proveErr)
	require.NoError(t, verifyErr)
	for _, end := range []*tap{dialer, acceptor} {
		assert.Zero(t, end.deadline)
		assert.NotContains(t, end.sent.String(), string(secret))
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		dialer handshake
		want   error
		texts  []string
	}{
		"secret":  {handshake{nil, []byte("another"), "test", Version}, ErrSecret, nil},
		"purpose": {handshake{nil, secret, "another", Version}, ErrSecret, nil},
		"version": {handshake{nil, secret, "test", 77}, ErrVersion, []string{"version 77", fmt.Sprint("version ", Version)}},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, proveErr, verifyErr := meet(c.dialer)
			for _, err := range []error{proveErr, verifyErr} {
				require.ErrorIs(t, err, c.want)
				for _, text := range c.texts {
					assert.ErrorContains(t, err, text)
				}
			}
		})
	}
}

func TestReplayAndReflectionFail(t *testing.T) {
	dialer, acceptor, _, _ := meet(handshake{nil, secret, "test", Version})
	assert.ErrorIs(t, Verify(saying(dialer.sent.Bytes()), secret, "test", soon()), ErrSecret)
	assert.ErrorIs(t, Prove(saying(acceptor.sent.Bytes()), secret, "test", soon()), ErrSecret)
	assert.ErrorIs(t, Prove(new(mirror), secret, "test", soon()), ErrSecret)
}

func TestEmptySecretIsRefused(t *testing.T) {
	assert.ErrorIs(t, Verify(saying(nil), nil, "test", soon()), errNoSecret)
}

func TestSilenceTimesOut(t *testing.T) {
	conn, _ := net.Pipe()
	assert.ErrorIs(t, Verify(conn, secret, "test", time.Now().Add(time.Millisecond)), os.ErrDeadlineExceeded)
}

func FuzzHandshake(f *testing.F) {
	dialer, acceptor, _, _ := meet(handshake{nil, secret, "test", Version})
	f.Add(dialer.sent.Bytes())
	f.Add(acceptor.sent.Bytes())
	f.Add(bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 8))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, side := range []func(net.Conn, []byte, string, time.Time) error{Prove, Verify} {
			peer := saying(input)
			require.Error(t, side(peer, secret, "test", soon()))
			require.LessOrEqual(t, len(input)-peer.says.Len(), helloSize+len(proof{}))
		}
	})
}

// door serves on loopback, says "!" to whoever proves itself, and returns a way to dial it.
func door(t *testing.T, limit limits) (dial func() net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		serve(l, limit, func(g *Guest) {
			if g.Verify(secret, "test") == nil {
				_, _ = io.WriteString(g.Conn, "!")
				_ = g.Conn.Close()
			}
		})
	}()
	t.Cleanup(func() {
		assert.NoError(t, l.Close())
		<-done
	})
	return func() net.Conn {
		conn, err := net.Dial("tcp", l.Addr().String())
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(soon()))
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

func assertHears(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	assert.NoError(t, conn.SetDeadline(soon()))
	got, err := io.ReadAll(conn)
	assert.NoError(t, err)
	assert.Equal(t, want, string(got))
}

func TestServeDropsSilentGuests(t *testing.T) {
	dial := door(t, limits{guests: 4, stay: 10 * time.Millisecond})
	assertHears(t, dial(), "")
}

func TestServeMakesRoomForARank(t *testing.T) {
	dial := door(t, limits{guests: 4, stay: time.Hour, grace: 10 * time.Millisecond})
	var silent []net.Conn
	for range 12 {
		silent = append(silent, dial())
	}
	rank := dial()
	require.NoError(t, Prove(rank, secret, "test", soon()))
	assertHears(t, rank, "!")
	for _, conn := range silent[:9] {
		assertHears(t, conn, "")
	}
}

func TestServeQueuesACrowdOfRanks(t *testing.T) {
	dial := door(t, limits{guests: 2, stay: time.Hour, grace: time.Hour})
	var ranks []net.Conn
	for range 12 {
		ranks = append(ranks, dial())
	}
	for _, rank := range ranks {
		require.NoError(t, Prove(rank, secret, "test", soon()))
		assertHears(t, rank, "!")
	}
}

// Verify is Guest.Verify on any connection.
func Verify(conn net.Conn, secret []byte, purpose string, deadline time.Time) error {
	return handshake{conn, secret, purpose, Version}.run(handshake.verify, deadline)
}
