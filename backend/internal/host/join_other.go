//go:build !linux

package host

import "crypto/rand"

// Identity is equal for processes that can share memory, which here none can.
func Identity() (id [16]byte) {
	_, _ = rand.Read(id[:]) // it never fails
	return id
}

// Lobby is where the host's other ranks would call.
type Lobby struct{ Name [16]byte }

// OpenLobby opens a lobby.
func OpenLobby() (*Lobby, error) { return &Lobby{}, nil }

// Close closes the lobby.
func (*Lobby) Close() {}

// Join returns a host of one rank.
func (*Lobby) Join(Meeting) (*Host, error) { return NewPrivate(1) }

type links struct{}

func (*links) close() {}
