//go:build !linux

package host

import "time"

// Meeting is a host's processes at start-up. Here none share memory, so each is a host of its own.
type Meeting struct {
	// Convener is the rank that speaks for the host.
	Convener int
}

// Meet finds nobody.
func Meet(rank int, _ []byte, _ time.Duration) (*Meeting, error) { return &Meeting{rank}, nil }

// Share returns what compute does.
func (*Meeting) Share(compute func() ([]byte, error)) ([]byte, error) { return compute() }

// Open returns a host of one rank.
func (*Meeting) Open([]int, int) (*Host, error) { return NewPrivate(1) }

// Close ends a meeting that Open has not.
func (*Meeting) Close() {}

type links struct{}

func (*links) close() {}
