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
	writes   int
	deadline time.Time
}

func (c *tap) Write(p []byte) (int, error) {
	c.sent.Write(p)
	c.writes++
	return c.Conn.Write(p)
}

func (c *tap) SetDeadline(t time.Time) error {
	c.deadline = t
	return c.Conn.SetDeadline(t)
}

// protocol is the two sides of a handshake.
type protocol struct{ prove, verify func(handshake) error }

func proceed() (ask bool, err error) { return false, nil }
func agree() error                   { return nil }
func verify(h handshake) error       { return h.verify(func(hello) error { return nil }, agree) }

var protocols = map[string]protocol{
	"ranks":  {func(h handshake) error { return h.prove(proceed) }, verify},
	"asking": {func(h handshake) error { return h.prove(func() (bool, error) { return true, nil }) }, verify},
	"boot":   {handshake.proveBoot, handshake.verifyBoot},
}

func onBoth(t *testing.T, test func(*testing.T, protocol)) {
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) { test(t, p) })
	}
}

func normal(conn net.Conn) handshake { return handshake{conn, secret, "test", Version} }

// meet runs a dialer with the settings given against a normal acceptor.
func (p protocol) meet(t testing.TB, h handshake) (dialer, acceptor *tap, proveErr, verifyErr error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	a, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	defer a.Close()
	b, err := l.Accept()
	require.NoError(t, err)
	defer b.Close()
	dialer, acceptor = &tap{Conn: a}, &tap{Conn: b}
	h.conn = dialer
	verified := make(chan error)
	go func() { verified <- normal(acceptor).run(p.verify, soon()) }()
	proveErr = h.run(p.prove, soon())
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
	onBoth(t, func(t *testing.T, p protocol) {
		dialer, acceptor, proveErr, verifyErr := p.meet(t, normal(nil))
		require.NoError(t, proveErr)
		require.NoError(t, verifyErr)
		for _, end := range []*tap{dialer, acceptor} {
			assert.Zero(t, end.deadline)
			assert.NotContains(t, end.sent.String(), string(secret))
		}
	})
}

func TestRanksNeedThreeMessages(t *testing.T) {
	dialer, acceptor, _, _ := protocols["ranks"].meet(t, normal(nil))
	assert.Equal(t, []int{2, 1}, []int{dialer.writes, acceptor.writes})
}

func TestBadInputIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, p protocol) {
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
				_, acceptor, proveErr, verifyErr := p.meet(t, c.dialer)
				assert.Empty(t, bytes.Trim(acceptor.sent.Bytes()[helloSize:], "\x00"), "a stranger got something to test guesses on")
				for _, err := range []error{proveErr, verifyErr} {
					require.ErrorIs(t, err, c.want)
					for _, text := range c.texts {
						assert.ErrorContains(t, err, text)
					}
				}
			})
		}
	})
}

func TestReplayAndReflectionFail(t *testing.T) {
	onBoth(t, func(t *testing.T, p protocol) {
		dialer, acceptor, _, _ := p.meet(t, normal(nil))
		assert.ErrorIs(t, normal(saying(dialer.sent.Bytes())).run(p.verify, soon()), ErrSecret)
		assert.ErrorIs(t, normal(saying(acceptor.sent.Bytes())).run(p.prove, soon()), ErrSecret)
		assert.ErrorIs(t, normal(new(mirror)).run(p.prove, soon()), ErrSecret)
	})
}

func TestEmptySecretIsRefused(t *testing.T) {
	assert.ErrorIs(t, Prove(saying(nil), nil, "test", soon(), proceed), errNoSecret)
}

func TestSilenceTimesOut(t *testing.T) {
	onBoth(t, func(t *testing.T, p protocol) {
		conn, _ := net.Pipe()
		assert.ErrorIs(t, normal(conn).run(p.verify, time.Now().Add(time.Millisecond)), os.ErrDeadlineExceeded)
	})
}

func FuzzHandshake(f *testing.F) {
	for _, p := range protocols {
		dialer, acceptor, _, _ := p.meet(f, normal(nil))
		f.Add(dialer.sent.Bytes())
		f.Add(acceptor.sent.Bytes())
	}
	f.Add(bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 8))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, p := range protocols {
			for _, side := range []func(handshake) error{p.prove, p.verify} {
				peer := saying(input)
				require.Error(t, normal(peer).run(side, soon()))
				require.LessOrEqual(t, len(input)-peer.says.Len(), helloSize+2*len(proof{}))
			}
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
			if g.Verify(secret, "test", agree, agree) == nil {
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
	require.NoError(t, Prove(rank, secret, "test", soon(), proceed))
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
		require.NoError(t, Prove(rank, secret, "test", soon(), proceed))
		assertHears(t, rank, "!")
	}
}

// The dialer may already be sending data, so it could not try again.
func TestServeKeepsARankThatHasItsProof(t *testing.T) {
	dial := door(t, limits{guests: 1, stay: time.Hour})
	rank := dial()
	require.NoError(t, Prove(rank, secret, "test", soon(), func() (bool, error) {
		silent := dial()
		dial()
		assertHears(t, silent, "")
		return false, nil
	}))
	assertHears(t, rank, "!")
}

func TestServeAnswersAHelloOnce(t *testing.T) {
	dial := door(t, limits{guests: 4, stay: time.Hour})
	rank := &tap{Conn: dial()}
	require.NoError(t, Prove(rank, secret, "test", soon(), proceed))
	again := dial()
	_, err := again.Write(rank.sent.Bytes()[:helloSize+len(proof{})])
	require.NoError(t, err)
	assertHears(t, again, "")
}
