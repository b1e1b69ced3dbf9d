package tcp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/errs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testTimeout = 20 * time.Second

var secret = []byte("the secret of the job under test")

// rig makes jobs on loopback.
type rig struct {
	newStreams func(Config) (streams, error)
	configure  func(*Config)
	advertise  func(addresses [][]byte)
	transports []*Transport // of the last job
}

func (g *rig) connect(t *testing.T, wakes []transport.Wake) []transport.Transport {
	var addresses [][]byte
	var transports []transport.Transport
	g.transports = nil
	for rank, wake := range wakes {
		config := Config{Rank: rank, Size: len(wakes), Secret: secret, Loopback: true, Timeout: time.Minute, Wake: wake}
		if g.configure != nil {
			g.configure(&config)
		}
		c, err := listen(config, g.newStreams)
		require.NoError(t, err)
		g.transports, transports, addresses = append(g.transports, c), append(transports, c), append(addresses, c.Address())
	}
	if g.advertise != nil {
		g.advertise(addresses)
	}
	for _, c := range g.transports {
		require.NoError(t, c.Start(among(addresses)))
	}
	return transports
}

func among(addresses [][]byte) func(int) []byte {
	return func(peer int) []byte { return addresses[peer] }
}

func (g *rig) job(t *testing.T, size int) []*transporttest.Rank {
	return transporttest.NewJob(t, size, g.connect)
}

// onBoth runs test on this system's streams and on the portable ones.
func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("native", func(t *testing.T) { test(t, &rig{newStreams: newNativeStreams}) })
	t.Run("portable", func(t *testing.T) {
		test(t, &rig{newStreams: func(c Config) (streams, error) { return newPortableStreams(c), nil }})
	})
}

// failure sleeps and reads until peer's stream ends, and returns what came first.
func failure(t *testing.T, r *transporttest.Rank, peer int) (last []byte, err error) {
	p := make([]byte, 1<<16)
	for deadline := time.Now().Add(testTimeout); err == nil; {
		require.True(t, time.Now().Before(deadline), "the stream did not break")
		r.Sleep()
		if slices.Contains(r.Ready(nil), peer) {
			var n int
			n, err = r.Read(peer, p)
			last = append(last, p[:n]...)
		}
	}
	require.ErrorIs(t, err, errs.ProcFailed)
	_, again := r.Read(peer, p)
	assert.Equal(t, err, again)
	_, again = r.Write(peer, p, nil, true)
	assert.ErrorIs(t, again, errs.ProcFailed)
	assert.NotContains(t, r.Ready(nil), peer)
	return last, err
}

// dialFailure is the error from a peer that can't be reached.
func dialFailure(t *testing.T, r *transporttest.Rank, peer int) error {
	n, _ := r.Write(peer, []byte("x"), nil, true)
	require.Zero(t, n)
	_, err := failure(t, r, peer)
	return err
}

// mock listens on loopback, and gives each caller to answer and then silence.
func mock(t *testing.T, answer func(net.Conn)) []byte {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			running.Go(func() {
				_ = conn.SetDeadline(time.Now().Add(testTimeout))
				answer(conn)
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		assert.NoError(t, l.Close())
		running.Wait()
	})
	return []byte(l.Addr().String())
}

func silence(net.Conn) {}

func TestContract(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) { transporttest.Run(t, g.connect) })
}

func TestErrorComesAfterTheLastByte(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		ranks := g.job(t, 2)
		assert.True(t, ranks[0].Idle())
		ranks[1].Exchange(map[int][]byte{0: []byte("last words")}, nil)
		require.NoError(t, ranks[1].Close())
		last, err := failure(t, ranks[0], 1)
		assert.Equal(t, "last words", string(last))
		assert.ErrorContains(t, err, "rank 1")
		assert.True(t, ranks[0].Idle())

		_, err = ranks[1].Write(0, last, nil, true)
		assert.ErrorContains(t, err, "closed")
	})
}

func TestCloseDeliversToAPeerThatKeepsWriting(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		ranks := g.job(t, 2)
		transporttest.Transfer(ranks, 0, 1, []byte("open"))
		taken := ranks[0].Fill(1)
		var got []byte
		transporttest.Each(ranks, func(rank int, r *transporttest.Rank) {
			p := make([]byte, 1<<16)
			for rank == 1 {
				r.Sleep()
				_, _ = r.Write(0, p[:100], nil, true)
				n, err := r.Read(0, p)
				if got = append(got, p[:n]...); err != nil {
					break
				}
			}
			assert.NoError(t, r.Close())
		})
		assert.True(t, bytes.Equal(taken, got), "got %d bytes of %d", len(got), len(taken))
	})
}

func TestFailuresAmongManyPeers(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		hangsUp := mock(t, func(conn net.Conn) { _ = conn.Close() })
		g.advertise = func(addresses [][]byte) { addresses[5], addresses[6], addresses[7] = hangsUp, nil, []byte("what") }
		ranks := g.job(t, 8)
		for peer := 1; peer <= 4; peer++ {
			transporttest.Transfer(ranks, 0, peer, []byte("open"))
		}
		assert.ErrorContains(t, dialFailure(t, ranks[0], 5), "can't reach rank 5")
		assert.ErrorContains(t, dialFailure(t, ranks[0], 6), "no address")
		assert.ErrorContains(t, dialFailure(t, ranks[0], 7), `"what" is not a list of ip:port`)
		require.NoError(t, ranks[4].Close())
		_, err := failure(t, ranks[0], 4)
		assert.ErrorContains(t, err, "rank 4")
		transporttest.Transfer(ranks, 1, 0, []byte("the rest go on"))
	})
}

func TestDialErrorsSayWhy(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		newer := mock(t, func(conn net.Conn) {
			_, _ = conn.Write(append([]byte("ORIL\x00\x00\x00\x63"), make([]byte, 32)...))
		})
		g.advertise = func(addresses [][]byte) { addresses[2] = newer }
		g.configure = func(c *Config) { c.Secret = []byte{byte(c.Rank)} }
		r := g.job(t, 3)[0]
		assert.ErrorContains(t, dialFailure(t, r, 1), auth.ErrSecret.Error())
		assert.ErrorContains(t, dialFailure(t, r, 2), fmt.Sprintf("version %d and the other version 99", auth.Version))
	})
}

func TestConnectingIsBounded(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		silent := mock(t, silence)
		g.advertise = func(addresses [][]byte) { addresses[1] = silent }
		g.configure = func(c *Config) { c.Timeout = 50 * time.Millisecond }
		assert.ErrorContains(t, dialFailure(t, g.job(t, 2)[0], 1), "ORIEL_PEER_TIMEOUT=50ms")
	})
}

func TestCloseEndsADial(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		dialled := make(chan struct{})
		silent := mock(t, func(net.Conn) { close(dialled) })
		g.advertise = func(addresses [][]byte) { addresses[1] = silent }
		r := g.job(t, 2)[0]
		_, err := r.Write(1, []byte("x"), nil, true)
		require.NoError(t, err)
		start := time.Now()
		select {
		case <-dialled:
		case <-time.After(testTimeout):
		}
		require.NoError(t, r.Close())
		assert.Less(t, time.Since(start), testTimeout)
	})
}

func TestWrongAddressesArePassedOver(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		silent := mock(t, silence)
		g.advertise = func(a [][]byte) {
			a[1] = bytes.Join([][]byte{silent, a[0], a[2], a[1], a[1]}, []byte(" "))
		}
		ranks := g.job(t, 3)
		transporttest.Transfer(ranks, 0, 1, []byte("from below"))
		assert.True(t, ranks[2].Idle(), "rank 2 took a connection that was meant for rank 1")
		transporttest.Transfer(ranks, 2, 1, []byte("from above"))
	})
}

func TestDialBeforeThePeerStarts(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		g.advertise = func(addresses [][]byte) {
			require.NoError(t, g.transports[0].Start(among(addresses)))
			n, err := g.transports[0].Write(1, []byte("early"), nil, true)
			require.NoError(t, err)
			require.Zero(t, n)
			g.transports = g.transports[1:]
		}
		transporttest.Transfer(g.job(t, 2), 0, 1, []byte("early"))
	})
}

// Both ranks dial at once, and one of them in vain, as behind a firewall.
func TestOneWayIsEnough(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		silent := mock(t, silence)
		for hidden := range 2 {
			g.advertise = func(addresses [][]byte) { addresses[hidden] = silent }
			transporttest.Each(g.job(t, 2), func(rank int, r *transporttest.Rank) {
				message := map[int][]byte{1 - rank: []byte("at once")}
				r.Exchange(message, message)
			})
		}
	})
}

func TestAnEmptyWriteOpensTheStream(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		ranks := g.job(t, 4)
		for peer := 1; peer < len(ranks); peer++ {
			_, err := ranks[0].Write(peer, nil, nil, false)
			require.NoError(t, err)
		}
		for peer := 1; peer < len(ranks); peer++ {
			select {
			case <-g.transports[0].link(peer).opening.Done():
			case <-time.After(testTimeout):
			}
			n, err := ranks[0].Write(peer, []byte("x"), nil, true)
			require.NoError(t, err)
			assert.Equal(t, 1, n)
		}
	})
}

func TestStrangersAreDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		ranks := g.job(t, 3)
		transporttest.Transfer(ranks, 1, 0, []byte("before"))
		call := func() net.Conn {
			conn, err := net.Dial("tcp", string(g.transports[0].Address()))
			require.NoError(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			return conn
		}
		assertDropped := func(conn net.Conn) {
			t.Helper()
			require.NoError(t, conn.SetDeadline(time.Now().Add(testTimeout)))
			n, err := io.Copy(io.Discard, conn)
			assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
			assert.Zero(t, n)
		}
		claim := func(rank int, key []byte) error {
			conn := call()
			defer assertDropped(conn)
			require.NoError(t, binary.Write(conn, binary.BigEndian, uint32(rank)))
			return auth.Prove(conn, key, purpose(rank, 0), time.Now().Add(testTimeout), func() (bool, error) { return false, nil })
		}

		assert.ErrorIs(t, claim(2, []byte("wrong")), auth.ErrSecret)
		assert.Error(t, claim(3, secret), "a rank outside the job is dropped")

		rubbish := call()
		_, err := rubbish.Write(transporttest.Bytes(1, 1000))
		require.NoError(t, err)
		assertDropped(rubbish)

		silent := call()
		for range 140 { // More than are held at once.
			call()
		}
		transporttest.Transfer(ranks, 1, 0, []byte("an open stream goes on"))
		transporttest.Transfer(ranks, 2, 0, []byte("and a new one gets in"))
		assertDropped(silent)
	})
}

// To the acceptor, a dialer that stops before its proof is the same as a stranger who replays a hello.
func TestAnUnprovenGuestHoldsUpNobody(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		for visited := range 2 {
			for _, writers := range [][]int{{0}, {1}, {0, 1}} {
				ranks := g.job(t, 2)
				conn, err := net.Dial("tcp", string(g.transports[visited].Address()))
				require.NoError(t, err)
				require.NoError(t, binary.Write(conn, binary.BigEndian, uint32(1-visited)))
				err = auth.Prove(conn, secret, purpose(1-visited, visited), time.Now().Add(testTimeout), func() (bool, error) {
					return false, io.ErrNoProgress
				})
				require.ErrorIs(t, err, io.ErrNoProgress)
				for _, writer := range writers {
					g.transports[writer].want(1 - writer)
				}
				transporttest.Transfer(ranks, writers[0], 1-writers[0], []byte("there"))
				transporttest.Transfer(ranks, 1-writers[0], writers[0], []byte("and back"))
				require.NoError(t, conn.Close())
			}
		}
	})
}

func TestBadSetup(t *testing.T) {
	config := Config{Size: 2, Loopback: true, Timeout: time.Minute}
	_, err := Listen(config)
	require.ErrorIs(t, err, errs.Arg)

	config.Secret = secret
	c, err := Listen(config)
	require.NoError(t, err)
	_, err = c.Write(1, secret, nil, true)
	assert.ErrorContains(t, err, "not been started")
	assert.NoError(t, c.Close())
}
