//go:build !linux

package host

import "crypto/rand"

// Identity is equal for processes that can share memory, which here none can.
func Identity() (id [16]byte) {
	_, _ = rand.Read(id[:]) // it never fails
	return id
}

// BootstrapSocket is where the host's other ranks would call.
type BootstrapSocket struct{ Name [16]byte }

// OpenBootstrapSocket has no socket to open.
func OpenBootstrapSocket() (*BootstrapSocket, error) { return &BootstrapSocket{}, nil }

// Close closes the socket.
func (*BootstrapSocket) Close() {}

// Join returns a host of one rank.
func (*BootstrapSocket) Join(Peers) (*Host, error) { return NewPrivate(1) }

type links struct{}

func (*links) close() {}
