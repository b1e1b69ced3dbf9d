package wire

import (
	"math"
	"slices"
)

// A note is a message from one rank's checker to another's. Like a notice it needs no credit and no receive, so the peer's
// program takes no part. It may be of any length, and no message or operation that is started after it arrives before it.
// It travels in pieces, each an eager message whose tag says whether more follow.
const noteContext = math.MaxUint64 - 1

const lastPiece, morePieces = 0, 1

// NoteHandler is called with the endpoint's lock held, so it must not wait or use the endpoint. Unless reply is nil, it goes back as a note.
type NoteHandler func(peer int, note []byte) (reply []byte, err error)

type noteState struct {
	handler NoteHandler
	partial map[int][]byte // by peer
	early   []Notice       // those that came before the handler
}

// HandleNotes sets the handler, and gives it the notes that have come so far.
func (e *Endpoint) HandleNotes(h NoteHandler) {
	e.lock()
	defer e.unlock()
	notes := &e.messages.notes
	notes.handler = h
	for _, n := range notes.early {
		c := e.conn(n.Peer)
		if err := c.handleNote(n.Data); err != nil {
			c.lose(err)
		}
		c.push()
	}
	notes.early = nil
}

// SendNote never waits, so the caller has to bound its notes. One that is not urgent leaves with the next batch.
func (e *Endpoint) SendNote(peer int, note []byte, urgent bool) {
	e.lock()
	defer e.unlock()
	c := e.conn(peer)
	if c.addNote(note); urgent {
		c.pushUrgently()
	} else {
		c.later()
	}
}

func (c *conn) addNote(note []byte) {
	left := len(note)
	for piece := range slices.Chunk(note, eagerLimit) {
		to := Envelope{Context: noteContext, Tag: morePieces}
		if left -= len(piece); left == 0 {
			to.Tag = lastPiece
		}
		_, payload := c.addEager(to, 0, len(piece))
		copy(payload, piece)
	}
}

func (c *conn) serveNote() error {
	notes, note := &c.e.messages.notes, c.in.gathered
	if start, ok := notes.partial[c.peer]; ok {
		note = append(start, note...)
		delete(notes.partial, c.peer)
	}
	if as[messageFrame](&c.in.frame).tag == lastPiece {
		return c.handleNote(note)
	}
	if notes.partial == nil {
		notes.partial = map[int][]byte{}
	}
	notes.partial[c.peer] = note
	return nil
}

func (c *conn) handleNote(note []byte) error {
	notes := &c.e.messages.notes
	if notes.handler == nil {
		notes.early = append(notes.early, Notice{c.peer, note})
		return nil
	}
	reply, err := notes.handler(c.peer, note)
	if err != nil {
		return violation("a note that can't be read: %v", err)
	}
	c.addNote(reply)
	return nil
}
