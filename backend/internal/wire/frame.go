// Package wire is the request format and the server that the Copy, TCP and Fabric
// engines share, and the tagged messages that ride beside them.
//
// Between two ranks runs a stream of frames in each direction. A frame is a header
// and a payload, which is never buffered whole: it streams into its place. A rank
// always reads, and a handler never waits for a peer, so two ranks that flood each
// other can't deadlock. Queues are bounded at the origin, which limits both what
// it has not sent and what it has asked for.
package wire

import "github.com/oriel-rma/oriel/internal/kernel"

type kind uint8

// The kinds of frame, with the fields that each uses.
const (
	// Requests on a region, served in order. The target is count items of shape at
	// offset, and the payload stands for its packed bytes from skip on.
	putFrame        kind = iota + 1
	getFrame             // answered by replies to id
	accumulateFrame      // op; with wantsReply, the earlier values are sent to id
	atomicFrame          // op on one element; skip and count are the operand and its upper half or the comparand
	defineFrame          // the payload describes the derived type that shape will mean
	syncFrame            // does nothing, so that it can be acknowledged
	unlockFrame          // exclusiveLock

	replyFrame // the next bytes for id, or none for an acknowledgement; if failed, as a faultFrame
	faultFrame // a request that wants no reply was refused: offset..count of region is out of range

	// Calls, answered at any time by a data frame for the operation in skip.
	lockFrame  // region, exclusiveLock, wantsLease, patience in count
	queryFrame // which attachment of region holds offset?

	// Messages. The context is in offset, the tag in region, the sender's rank in id.
	eagerFrame  // the payload is the message
	offerFrame  // count bytes wait in the operation skip
	acceptFrame // send count bytes of the operation skip to the operation offset
	dataFrame   // the next bytes for the operation skip
	creditFrame // count bytes of eager messages have been received

	// The end of a job.
	watchFrame    // send a finalizeFrame when it is true
	finalizeFrame // I am in Finalize, and send no more messages
	farewellFrame // I am through Finalize; the stream may close
	abortFrame    // rank offset has failed with status count, for the reason in the payload

	// Leases on the lock of region.
	contendFrame // I wait for it; recall them
	recallFrame  // give yours up
	vacateFrame  // I give mine up
)

type flags uint8

const (
	wantsAck flags = 1 << iota
	wantsReply
	failed
	exclusiveLock
	uncredited // an empty message of the library's own
	reported
	byValue // a failure is for the caller that waits for this reply, and for no flush
	wantsLease
)

// header is a frame's first bytes, as they lie in a little-endian machine's memory.
type header struct {
	kind   kind
	op     kernel.Op
	shape  uint8 // a kernel.Kind, or firstSlot plus the slot of a derived type
	flags  flags
	length uint32 // of the payload
	region uint32
	id     uint32
	offset int
	count  int
	skip   int
}

// set goes field by field: from has just been written that way, and wider loads would stall on those stores.
func (h *header) set(from *header) {
	h.kind, h.op, h.shape, h.flags, h.length = from.kind, from.op, from.shape, from.flags, from.length
	h.region, h.id, h.offset, h.count, h.skip = from.region, from.id, from.offset, from.count, from.skip
}

const (
	headerSize = 40
	firstSlot  = 64
	typeSlots  = 32

	// A payload up to copyLimit is copied into the batch, so that its buffer is free at once.
	copyLimit = 16 << 10
	// A batch leaves when it has this size.
	batchSize = 32 << 10
	// A larger contiguous payload is written from its own memory, in frames of bodyLimit.
	bodyLimit = 1 << 20
	// An accumulate that fetches goes in pieces of fetchPiece.
	fetchPiece = 64 << 10

	// An origin has at most maxQueued unsent requests and maxExpected unanswered
	// ones, whose answers make the target copy about maxOwed bytes at most.
	maxQueued, maxExpected, maxOwed = 4096, 4096, 256 << 10
	// A peer that makes us hold more than this has ignored those bounds.
	maxBacklog, maxFaults = 256 << 20, 1 << 20

	// One poll moves about this much on a stream, so that others get their turn.
	pollBudget = 512 << 10
)
