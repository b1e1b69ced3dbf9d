//go:build ofi && cgo && linux

package fabric

import "errors"

// window is how many bytes of a stream may be sent and not yet read.
const window = 256 << 10

var errOverrun = errors.New("it sent more than there was room for")

// inbox puts the packets of a stream back in order.
//
// Invariant: consumed <= arrived <= consumed+window. Byte i of the stream is at
// buffer[i%window], for those from consumed to arrived and those in early.
type inbox struct {
	buffer            []byte
	consumed, arrived uint64
	early             map[uint64]uint64 // the ends of packets that overtook another, by their starts
}

func (in *inbox) put(offset uint64, payload []byte) error {
	end := offset + uint64(len(payload))
	switch {
	case len(payload) == 0 || offset < in.arrived: // a replay
		return nil
	case offset-in.consumed > window-uint64(len(payload)):
		return errOverrun
	case in.buffer == nil:
		in.buffer, in.early = make([]byte, window), map[uint64]uint64{}
	}
	n := copy(in.buffer[offset%window:], payload)
	copy(in.buffer, payload[n:])
	if offset > in.arrived {
		in.early[offset] = end
		return nil
	}
	for more := true; more; end, more = in.early[end] {
		delete(in.early, in.arrived)
		in.arrived = end
	}
	return nil
}

func (in *inbox) unread() int { return int(in.arrived - in.consumed) }

func (in *inbox) take(p []byte) int {
	if p = p[:min(len(p), in.unread())]; len(p) > 0 {
		n := copy(p, in.buffer[in.consumed%window:])
		copy(p[n:], in.buffer)
		in.consumed += uint64(len(p))
	}
	return len(p)
}
