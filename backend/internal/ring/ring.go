package ring

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

const (
	slotCount, roomCheck = 128, 32
	// InlineSize lets a frame with a small payload, or a reply, cross in one cache line.
	InlineSize = 56
	// Large writes go in pieces, so that the reader copies one out while the writer copies the next in.
	firstPiece, pieceSize = 4 << 10, 64 << 10
	// A ring that has carried more than start-up needs takes its page faults at once, and not one with every few writes.
	populateAfter = 8 << 10
)

// A ring has one writer and one reader. The writer fills the next slot, and the
// bulk area if the bytes don't fit the slot, and then stores the slot's sequence
// number; the reader polls that number, so the news and the bytes arrive together.
// The reader publishes how far it is, and the writer looks only when it seems to be out of room.
type ring struct {
	progress *progress
	slots    *[slotCount]slot
	bulk     []byte
	peer     *wait.Door
}

type progress struct {
	slots, bulk atomic.Uint32 // what the reader has finished with
	_           [cpu.CacheLine - 8]byte
	wideStart   atomic.Int64 // where in the host's space the wide area starts, or 0
	wantsRoom   atomic.Bool
	_           [cpu.CacheLine - 12]byte
}

type slot struct {
	sequence atomic.Uint32
	length   uint32 // with inWide, if that is where the bytes are
	inline   [InlineSize]byte
}

// overhead is a ring's size without its bulk area, in whole pages.
const overhead = 12 << 10

func newRing(mem []byte, peer *wait.Door) ring {
	slots, rest := shm.Carve[[slotCount]slot](mem, 1)
	progresses, _ := shm.Carve[progress](rest, 1)
	return ring{&progresses[0], &slots[0], mem[overhead:], peer}
}

func (r *ring) slot(sequence uint32) *slot { return &r.slots[sequence%slotCount] }

// place is where a piece lies in the bulk area, and how much of the area it uses
// up: it starts on a cache line, and at the beginning if it does not fit at the end.
func (r *ring) place(position, length int) (start, used int) {
	length = (length + 63) &^ 63
	if position+length > len(r.bulk) {
		return 0, len(r.bulk) - position + length
	}
	return position, length
}

// Writer is the writing end of a ring.
type Writer struct {
	ring
	sequence            atomic.Uint32 // of the last slot written
	bulkUsed            uint32
	position            int
	seenSlots, seenBulk uint32
	stalledAt           atomic.Uint32 // how far the reader was when WakeReaders last looked
	copier              copier
	populated           bool
	mapWide             func(start int) []byte // nil once it has been called
	area                int                    // 0 or inWide
}

func (w *Writer) fits(bulk int) bool {
	return w.sequence.Load()-w.seenSlots < slotCount && int(w.bulkUsed-w.seenBulk)+bulk <= len(w.bulk)
}

func (w *Writer) look(bulk int) bool {
	w.seenSlots, w.seenBulk = w.progress.slots.Load(), w.progress.bulk.Load()
	return w.fits(bulk)
}

func (w *Writer) hasRoom(bulk int) bool {
	if w.fits(bulk) || w.look(bulk) {
		return true
	}
	w.progress.wantsRoom.Store(true)
	return w.look(bulk)
}

// Prepare says that a write is coming, so that its cache line can be on its way meanwhile.
func (w *Writer) Prepare() { cpu.WillWrite(&w.slot(w.sequence.Load()).sequence) }

// Claim is the room in the next slot, or nil if the ring is full. Nothing is written until Publish.
func (w *Writer) Claim() *[InlineSize]byte {
	if !w.fits(0) && !w.look(0) {
		return nil
	}
	return &w.slot(w.sequence.Load()).inline
}

// Publish writes the first n bytes of what Claim gave. Announce must follow.
func (w *Writer) Publish(n int) {
	sequence := w.sequence.Load()
	s := w.slot(sequence)
	s.length = uint32(n)
	cpu.StoreRelease(&s.sequence, sequence+1)
	cpu.StoreRelease(&w.sequence, sequence+1)
}

// Announce wakes the reader for what has been written, and if that is urgent its progress goroutine too.
func (w *Writer) Announce(urgent bool) { announce(w.peer, urgent) }

func announce(reader *wait.Door, urgent bool) {
	cpu.Fence()
	reader.WakeWaiters()
	if urgent {
		reader.WakeIdleProgress()
	}
}

// wakeWriter follows the making of room, and a fence.
func wakeWriter(wantsRoom *atomic.Bool, writer *wait.Door) {
	if wantsRoom.Load() && wantsRoom.Swap(false) {
		writer.WakeWaiters()
		writer.WakePoller()
		writer.WakeIdleProgress()
	}
}

func (w *Writer) write(p []byte) (written int) {
	if !w.populated && w.bulkUsed >= populateAfter {
		shm.Populate(w.bulk)
		w.populated = true
	}
	if w.mapWide != nil {
		w.followReader()
	}
	// The first pieces are small, so that the reader can start soon.
	for size := firstPiece; written < len(p); size = min(2*size, pieceSize, len(w.bulk)/4) {
		piece := p[written:min(len(p), written+size)]
		start, used := 0, 0
		if len(piece) > InlineSize {
			start, used = w.place(w.position, len(piece))
		}
		if !w.hasRoom(used) {
			break
		}
		if used == 0 {
			copy(w.Claim()[:], piece)
			w.Publish(len(piece))
		} else {
			w.copier.copy(w.bulk[start:], piece)
			w.position, w.bulkUsed = start+(len(piece)+63)&^63, w.bulkUsed+uint32(used)
			w.Publish(len(piece) | w.area)
		}
		written += len(piece)
	}
	return written
}

// Reader is the reading end of a ring.
type Reader struct {
	ring
	rank     int           // the writer's, in the job
	sequence atomic.Uint32 // of the last slot finished
	bulkUsed uint32
	position int
	rest     []byte                         // of the slot after that
	makeWide func() (start int, mem []byte) // nil once it has been called
	wide     []byte                         // the wide area, until the writer moves there
}

// Peer is the writer's rank in the job.
func (r *Reader) Peer() int { return r.rank }

func (r *Reader) ready() bool {
	sequence := r.sequence.Load()
	return r.slot(sequence).sequence.Load() == sequence+1
}

// Peek is what is left of the next slot, if there is one.
func (r *Reader) Peek() []byte {
	if len(r.rest) == 0 {
		sequence := r.sequence.Load()
		switch s := r.slot(sequence); {
		case s.sequence.Load() != sequence+1:
		case s.length <= InlineSize:
			r.rest = s.inline[:s.length]
		default:
			r.rest = r.open(int(s.length))
		}
	}
	return r.rest
}

// Finish drops what Peek gave. A writer that is out of room is at least a bulk
// piece or roomCheck slots behind, so the fence is spared in between.
func (r *Reader) Finish() {
	sequence := r.sequence.Load() + 1
	r.rest = nil
	cpu.StoreRelease(&r.sequence, sequence)
	check := sequence%roomCheck == 0 || r.progress.bulk.Load() != r.bulkUsed
	cpu.StoreRelease(&r.progress.bulk, r.bulkUsed)
	cpu.StoreRelease(&r.progress.slots, sequence)
	if check {
		cpu.Fence()
		wakeWriter(&r.progress.wantsRoom, r.peer)
	}
}

func (r *Reader) read(p []byte) (n int) {
	for n < len(p) && len(r.Peek()) > 0 {
		copied := copy(p[n:], r.rest)
		if n, r.rest = n+copied, r.rest[copied:]; len(r.rest) == 0 {
			r.Finish()
		}
	}
	return n
}

func (r *Reader) open(length int) []byte {
	if r.makeWide != nil && r.bulkUsed >= widenAfter {
		r.widen()
	}
	if length&inWide != 0 && r.wide != nil {
		r.bulk, r.position, r.wide = r.wide, 0, nil
	}
	length &^= inWide
	start, used := r.place(r.position, length)
	r.position, r.bulkUsed = start+(length+63)&^63, r.bulkUsed+uint32(used)
	return r.bulk[start : start+length]
}
