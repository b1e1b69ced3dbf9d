//go:build ofi && cgo && linux

package fabric

import (
	"flag"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
	"github.com/oriel-rma/oriel/internal/errs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testTimeout = 20 * time.Second

// onRig says that this is a guest of .ci/rig. Jobs then run on its card, which verbs does not offer on loopback.
var onRig = os.Getenv("ORIEL_TEST_RIG") != ""

var closings = flag.Int("closings", 20, "how many jobs TestOpenAndClose runs")

type idleOwner struct{}

func (idleOwner) Completed()    {}
func (idleOwner) WakeWatchers() {}
func (idleOwner) Err() error    { return nil }

func configOf(rank, size int) Config {
	return Config{
		Rank: rank, Size: size, Secret: []byte("the secret of the job under test"), Loopback: !onRig, HardwareOnly: onRig,
		Strict: StrictBuild, Timeout: time.Minute, Wake: func() {}, Owner: idleOwner{},
	}
}

// site makes jobs, with the provider that FI_PROVIDER names.
type site struct {
	configure  func(*Config)
	transports []*Transport // of the last job
}

func (g *site) connect(t *testing.T, wakes []transport.Wake) (transports []transport.Transport) {
	var addresses [][]byte
	g.transports = nil
	for rank, wake := range wakes {
		config := configOf(rank, len(wakes))
		if config.Wake = wake; g.configure != nil {
			g.configure(&config)
		}
		c, err := Listen(config)
		require.NoError(t, err)
		g.transports, transports, addresses = append(g.transports, c), append(transports, c), append(addresses, c.Address())
	}
	for _, c := range g.transports {
		require.NoError(t, c.Start(addresses))
	}
	return transports
}

func TestContract(t *testing.T) { transporttest.Run(t, new(site).connect) }

func (g *site) job(t *testing.T, size int) []*transporttest.Rank {
	return transporttest.NewJob(t, size, g.connect)
}

func impatient(config *Config) {
	if config.Timeout = 400 * time.Millisecond; onRig {
		config.Timeout *= 5 // an emulated guest can take that long to connect
	}
}

// Both ends open at once, and close while the other's last packets may be on their way.
func TestOpenAndClose(t *testing.T) {
	for round := 0; round < *closings && !t.Failed(); round++ {
		t.Run("", func(t *testing.T) {
			transporttest.Each(new(site).job(t, 2), func(rank int, r *transporttest.Rank) {
				message := map[int][]byte{1 - rank: transporttest.Bytes(round, 1000)}
				r.Exchange(message, message)
				assert.NoError(t, r.Close())
			})
		})
	}
}

func TestCloseWaitsForThePeersLastPacket(t *testing.T) {
	g := new(site)
	ranks := g.job(t, 2)
	transporttest.Transfer(ranks, 0, 1, []byte("open"))
	c := g.transports[0]
	c.mu.Lock()
	l := c.links[1]
	l.owe(goodbye)
	l.accept(header{flags: goodbye}, nil)
	assert.Equal(t, briefLinger, l.patience(), "the peer has yet to answer our goodbye")
	sending := l.sending
	l.accept(header{flags: wantsReply}, nil)
	assert.Equal(t, sending, l.sending, "a packet followed our last")
	c.unlock()
	assert.Eventually(t, func() bool {
		c.mu.Lock()
		defer c.unlock()
		return l.patience() == 0
	}, testTimeout, time.Millisecond)
}

func TestGreet(t *testing.T) {
	g := &site{configure: func(config *Config) {
		if config.Rank == 2 {
			config.Secret = []byte("that of another job")
		}
	}}
	ranks := g.job(t, 3)
	require.NoError(t, g.transports[0].Greet([]int{1, 1}, testTimeout))
	assert.Empty(t, ranks[1].Ready(nil), "a greeting opens no stream")
	assert.ErrorContains(t, g.transports[0].Greet([]int{1, 2}, 50*time.Millisecond), "no answer from rank 2")
}

// kill ends c as a crash would, with no goodbye.
func kill(c *Transport) {
	c.mu.Lock()
	c.open = nil
	c.mu.Unlock()
	_ = c.Close()
}

// readToEnd sleeps and reads until the stream from peer breaks.
func readToEnd(r *transporttest.Rank, peer int) (got []byte, err error) {
	for p := make([]byte, 100); err == nil; {
		var n int
		if n, err = r.Read(peer, p); n == 0 && err == nil {
			r.Sleep()
		}
		got = append(got, p[:n]...)
	}
	return got, err
}

func TestErrorFollowsLastByte(t *testing.T) {
	ranks := new(site).job(t, 2)
	ranks[0].Exchange(map[int][]byte{1: []byte("last words")}, nil)
	require.NoError(t, ranks[0].Close())
	got, err := readToEnd(ranks[1], 0)
	assert.Equal(t, "last words", string(got))
	require.ErrorIs(t, err, errs.ProcFailed)
	assert.Empty(t, ranks[1].Ready(nil))
	_, err = ranks[1].Write(0, []byte{1}, nil, true)
	assert.ErrorIs(t, err, errs.ProcFailed)
}

func TestSilenceIsFailureOnlyOfTheDead(t *testing.T) {
	g := &site{configure: impatient}
	ranks := g.job(t, 3)
	transporttest.Transfer(ranks, 0, 1, []byte("to the living"))
	transporttest.Transfer(ranks, 0, 2, []byte("to the doomed"))
	kill(g.transports[2])
	_, err := readToEnd(ranks[0], 2)
	require.ErrorIs(t, err, errs.ProcFailed)
	require.ErrorContains(t, err, "rank 2")
	time.Sleep(g.transports[0].config.Timeout / 2) // rank 1 has now made no call for longer than the timeout
	transporttest.Transfer(ranks, 1, 0, []byte("still here"))
}

func TestAnotherSecretIsNotServed(t *testing.T) {
	g := &site{configure: func(config *Config) {
		if impatient(config); config.Rank == 0 {
			config.Secret = []byte("that of another job")
		}
	}}
	ranks := g.job(t, 2)
	n, err := ranks[0].Write(1, []byte("request"), nil, true)
	require.NoError(t, err)
	assert.Zero(t, n, "bytes went to a peer that had proved nothing")
	_, err = readToEnd(ranks[0], 1)
	require.ErrorIs(t, err, errs.ProcFailed)
	require.ErrorContains(t, err, "another secret")
	assert.Empty(t, ranks[1].Ready(nil))
	assert.True(t, ranks[1].Idle())
}

func TestUnprovenPacketsChangeNothing(t *testing.T) {
	g := new(site)
	ranks := g.job(t, 3)
	c := g.transports[1]
	packet := func(rank int, secret []byte, from, to int, addresses [][]byte) []byte {
		p := append(make([]byte, payloadAt), "data"...)
		header{length: 4}.seal(p, rank, deriveKey(secret, from, to, addresses))
		return p
	}
	deliver := func(p []byte) {
		c.mu.Lock()
		defer c.unlock()
		c.accept(slices.Clone(p))
	}
	secret, earlier := c.config.Secret, slices.Clone(c.addresses)
	earlier[1] = c.newAddress()
	good := packet(0, secret, 0, 1, c.addresses)
	bad := map[string][]byte{
		"empty":          {},
		"cut short":      good[:len(good)-1],
		"another secret": packet(0, []byte("guess"), 0, 1, c.addresses),
		"reflected":      packet(0, secret, 1, 0, c.addresses),
		"for another":    packet(0, secret, 0, 2, c.addresses),
		"an earlier job": packet(0, secret, 0, 1, earlier),
	}
	for name, p := range bad {
		deliver(p)
		assert.True(t, c.Idle(), name)
	}
	for i := range payloadAt {
		changed := slices.Clone(good)
		changed[i] ^= 2
		deliver(changed)
		assert.True(t, c.Idle(), "byte %d changed", i)
	}
	deliver(good)
	deliver(good)
	ranks[1].Exchange(nil, map[int][]byte{0: []byte("data")})
	assert.Empty(t, c.Ready(nil), "a replay was read")
	kill(c) // rank 0 knows of no link to say goodbye on
}

func TestStartRefusesStrangeAddresses(t *testing.T) {
	c, err := Listen(configOf(0, 2))
	require.NoError(t, err)
	defer c.Close()
	own := c.Address()
	for want, address := range map[string][]byte{
		"rank 1 version 99":    append([]byte{99}, own[1:]...),
		"is not one of":        []byte("x"),
		`the provider "other"`: append(slices.Clone(own[:providerAt]), "other\x00name"...),
		"FI_PROVIDER":          own[:len(own)-1],
	} {
		assert.ErrorContains(t, c.Start([][]byte{own, address}), want)
	}
	assert.ErrorIs(t, c.Start([][]byte{own}), errs.Arg)
}

func TestIdleCostsLittle(t *testing.T) {
	g := new(site)
	ranks := g.job(t, 2)
	if g.transports[0].provider == "sockets" {
		t.Skip("that provider's own threads spin")
	}
	transporttest.Transfer(ranks, 0, 1, []byte("open"))
	used := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	ranks[0].Arm()
	const idle = 300 * time.Millisecond
	before := used()
	time.Sleep(idle)
	assert.Less(t, used()-before, idle/5, "something spins")
}

func TestCloseFreesDescriptors(t *testing.T) {
	count := func() int {
		t.Run("", func(t *testing.T) { transporttest.Transfer(new(site).job(t, 2), 0, 1, []byte("open")) })
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	assert.Equal(t, count(), count())
}

func TestLoadingLeavesSignalsToGo(t *testing.T) {
	require.NoError(t, load(largestUniverse))
	var nowhere *int
	assert.Panics(t, func() { *nowhere = 1 })
}
