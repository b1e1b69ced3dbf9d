// Package transport says what the Copy, TCP and Fabric engines have to provide:
// an ordered stream of bytes to and from each peer. The frames on those streams,
// which package wire defines, are the same on all of them.
package transport

// Transport moves bytes between this rank and its peers, which it knows by their
// ranks in the job. No method blocks or, in steady state, allocates.
//
// Write, Read and Ready are called by one goroutine at a time; the others by any.
type Transport interface {
	// Write sends as much of head and then body as there is room for, and returns
	// how much that was. It keeps neither slice. The first Write to a peer, even an empty
	// one, opens the stream, and takes nothing until it is open. After a short Write the
	// transport wakes its owner when there may be room again. Urgent bytes must be
	// read even if the peer's program makes no call.
	Write(peer int, head, body []byte, urgent bool) (int, error)

	// Read fills p with what has arrived from peer, which may be nothing. An error
	// comes after the last byte, and means that the stream is broken for good.
	Read(peer int, p []byte) (int, error)

	// Ready appends the peers from which Read may now get bytes or an error.
	Ready(peers []int) []int

	// Idle is a cheap hint: true promises that Ready would find nothing.
	Idle() bool

	// Arm says that the owner is about to stop polling. The transport then wakes it
	// once, as soon as there is something to read (already or later) or room after
	// a short Write. Arming twice is arming once.
	Arm()

	// Close delivers what Write has taken, as far as peers still listen, then frees
	// everything and ends the transport's goroutines. It is the one call that may block.
	Close() error
}

// Lender is a Transport that can send a large body without copying it.
type Lender interface {
	// Lend is an urgent Write, but what it takes of body must stay as it is until the peer has read it.
	// After a short Lend, the next call for that peer is a Lend of what is left of each.
	Lend(peer int, head, body []byte) (int, error)
}

// Wake is how a transport wakes its owner, which then polls. The transport calls it
// from a goroutine of its own with no lock held, for it may call any method but Close.
type Wake func()

// LocalError is an error of Read or Write for which this rank is to blame, and not the peer.
type LocalError struct{ Cause string }

func (e *LocalError) Error() string { return e.Cause }
