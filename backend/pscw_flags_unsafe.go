package backend

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Within a node, "post" and "complete" are not messages but bits in the receiver's control block, one for each
// sender. A sender flips its bit, and the receiver remembers which value it has seen, so it never writes the line.
// One bit is enough, because no rank sends a second "post" before the "complete" for its first, nor the reverse.

// flagRanks is how many of a node's members have a bit. Any others use messages.
const flagRanks = 64

// sharedFlags is in a member's control block.
type sharedFlags struct {
	words [2]atomic.Uint64 // by tag, from postTag on
	_     [cpu.CacheLine - 16]byte
}

// flags is one rank's end of "post" or of "complete". It is the request.Source of those that it receives.
type flags struct {
	team *Team
	tag  int
	why  wait.Reason

	own      *atomic.Uint64
	sent     uint64 // this rank's bit in each receiver's word, by the receiver's local rank
	expected uint64 // own, once all that expect has asked for has come
	// epochs counts the calls of endEpoch. A bit flips back in the next epoch, so without this a slow goroutine could miss its value.
	epochs atomic.Uint32
	// missed has the senders whose send was given up, which only a failure does. Nothing from them counts any more.
	missed atomic.Uint64
}

func newFlags(t *Team, tag int, why wait.Reason) *flags {
	f := &flags{team: t, tag: tag, why: why}
	f.own = f.wordOf(t.rank)
	return f
}

// wordOf is that of a rank on this node. It does not read the word's line, which a write would then have to fetch again.
func (f *flags) wordOf(rank int) *atomic.Uint64 {
	return &f.team.controlBlocks[f.team.localRank(rank)].flags.words[f.tag-postTag]
}

// prepare says that a send is coming, so that the receiver's cache line can travel meanwhile.
func (f *flags) prepare(rank int) {
	if _, _, ok := f.bits(rank); ok {
		cpu.WillWriteLines(unsafe.Pointer(f.wordOf(rank)), 1)
	}
}

// bits is the bits of this rank and of that one, if the two use flags.
func (f *flags) bits(rank int) (own, other uint64, ok bool) {
	me, peer := f.team.topology.Local, f.team.localRank(rank)
	if peer < 0 || max(me, peer) >= flagRanks {
		return 0, 0, false
	}
	return 1 << me, 1 << peer, true
}

// send neither waits nor fails. It orders this rank's earlier stores before the receiver's later loads.
func (f *flags) send(rank int) {
	t := f.team
	own, other, ok := f.bits(rank)
	if !ok {
		t.notify(rank, f.tag)
		return
	}
	if f.sent ^= other; f.sent&other == 0 {
		own = -own
	}
	t.rt.waiter.Annotator.Sync()
	f.wordOf(rank).Add(own)
	t.doors[t.localRank(rank)].WakeWaiters()
}

// expect is the arrival of rank's next send. Its token has the epoch, that rank, and in the lowest bit the value to wait for.
func (f *flags) expect(rank int) request.Request {
	_, other, ok := f.bits(rank)
	if !ok {
		return f.team.expect(rank, f.tag, f.why)
	}
	f.expected ^= other
	return request.New(f, uint64(f.epochs.Load())<<32|uint64(rank)<<1|min(f.expected&other, 1))
}

// endEpoch says that everything expected so far has come.
func (f *flags) endEpoch() {
	f.epochs.Add(1)
	f.Waiter().Door.WakeWaiters()
}

func senderOf(token uint64) int { return int(uint32(token) >> 1) }

func (f *flags) Ready(token uint64) bool {
	bit := f.team.localRank(senderOf(token))
	return f.missed.Load()>>bit&1 == 0 && (f.own.Load()>>bit&1 == token&1 || f.epochs.Load() != uint32(token>>32))
}

// blocker is the rank of the job whose send has yet to come.
func (f *flags) blocker(token uint64) int {
	if f.Ready(token) {
		return wait.Nobody
	}
	return f.team.members.At(senderOf(token))
}

func (f *flags) Abandoned(token uint64) error {
	return f.Waiter().Abandoned(f.why, func() int { return f.blocker(token) })
}

func (f *flags) Await(token uint64) error {
	return f.Waiter().Until(f.why, func() int { return f.blocker(token) }, func() bool { return f.Ready(token) })
}

func (f *flags) Finish(token uint64) (request.Status, error) {
	if !f.Ready(token) {
		f.missed.Or(1 << f.team.localRank(senderOf(token)))
	}
	return request.Status{}, nil
}

func (f *flags) Waiter() *wait.Waiter { return f.team.rt.waiter }
