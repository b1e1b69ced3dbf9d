package tcp

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkRoundTrip has two ranks poll, so it needs two idle cores.
func BenchmarkRoundTrip(b *testing.B) {
	for _, size := range []int{8, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			near, far := openPair(b)
			ping, pong := make([]byte, size), make([]byte, size)
			done := make(chan struct{})
			go func() {
				defer close(done)
				for receiveAll(far, 0, pong) == nil && sendAll(far, 0, pong) == nil {
				}
			}()
			b.SetBytes(2 * int64(size))
			b.ReportAllocs()
			for b.Loop() {
				if sendAll(near, 1, ping) != nil || receiveAll(near, 1, ping) != nil {
					b.Fatal("the stream broke")
				}
			}
			require.NoError(b, near.Close())
			<-done
			require.NoError(b, far.Close())
		})
	}
}

func openPair(b *testing.B) (near, far *Transport) {
	var pair [2]*Transport
	opened := make(chan struct{}, len(pair))
	for rank := range pair {
		c, err := Listen(Config{
			Rank: rank, Size: 2, Secret: secret, Loopback: true, Timeout: time.Minute,
			Wake: func() { opened <- struct{}{} },
		})
		require.NoError(b, err)
		pair[rank] = c
	}
	for _, c := range pair {
		require.NoError(b, c.Start(func(peer int) []byte { return pair[peer].Address() }))
	}
	_, err := pair[0].Write(1, nil, nil, true)
	require.NoError(b, err)
	<-opened
	<-opened
	return pair[0], pair[1]
}

func sendAll(c *Transport, peer int, p []byte) error {
	for len(p) > 0 {
		n, err := c.Write(peer, nil, p, true)
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

func receiveAll(c *Transport, peer int, p []byte) error {
	for len(p) > 0 {
		n, err := c.Read(peer, p)
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}
