package wire

import "github.com/oriel-rma/oriel/internal/kernel"

// frame is a frame of any kind, without its payload. Each family below is a view of the same bytes,
// as they lie in a little-endian machine's memory. No family has hidden padding, so every byte sent is defined.
type frame struct {
	header
	body [4]uint64 // named, because a copy need not keep a blank field
}

const frameSize = 40

// header begins every frame.
type header struct {
	kind    kind
	flags   flags
	replyID uint16 // the low bits of a pending reply's number, in a frame that asks for one or is one
	length  uint32 // of the payload
}

type kind uint8

// The kinds of frame, each with its family.
const (
	putKind        kind = iota + 1 // accessFrame
	getKind                        // accessFrame
	accumulateKind                 // accessFrame
	atomicKind                     // atomicFrame
	defineKind                     // defineFrame
	flushKind                      // header: an operation that does nothing, so that it can be acknowledged
	replyKind                      // header: the next bytes of a reply, or none for an acknowledgement
	faultKind                      // faultFrame

	eagerKind  // messageFrame: the payload is the message
	rtsKind    // messageFrame: the message waits at its sender
	ctsKind    // ctsFrame
	dataKind   // dataFrame
	creditKind // creditFrame

	queryKind // callFrame

	lockKind     // holdFrame
	probeKind    // holdFrame: does anyone wait for the lock?
	answerKind   // holdFrame: to a lock frame or a probe
	withdrawKind // holdFrame: the sender no longer wants the lock, whether or not it has been granted
	unlockKind   // holdFrame
	contendKind  // holdFrame: the sender waits for the lock, so the owner is to recall its leases
	recallKind   // holdFrame: the receiver is to release its lease
	releaseKind  // holdFrame: the sender releases its lease

	promptKind // groupFrame: the receiver, which leads the sender's node, is to report
	reportKind // groupFrame: from a node's leader to the manager
	orderKind  // groupFrame: from the manager to a node's leader

	watchKind    // header: the receiver is to send a finalize frame once it is in Finalize
	finalizeKind // header: the sender is in Finalize, and sends no more messages
	farewellKind // header: the sender is through Finalize, so the stream may close
	abortKind    // abortFrame
)

func (k kind) hasPayload() bool {
	const kinds = 1<<putKind | 1<<accumulateKind | 1<<defineKind | 1<<replyKind | 1<<eagerKind | 1<<dataKind | 1<<abortKind
	return uint64(kinds)>>k&1 != 0
}

type flags uint8

const (
	wantsAck      flags = 1 << iota // send an empty reply once this frame has been served
	wantsData                       // reply with the target's contents, from before the operation
	exclusiveLock                   // the lock is exclusive and not shared
	wantsLease                      // grant the lock as a lease, if nobody waits for it
	uncredited                      // this empty message is the library's own, and uses no credit
	reported                        // the rank that failed has told the user
)

// family is any view of a frame.
type family interface {
	frame | header | accessFrame | atomicFrame | defineFrame | faultFrame |
		messageFrame | ctsFrame | dataFrame | creditFrame | callFrame | holdFrame | groupFrame | abortFrame
}

// accessFrame is a put, a get or an accumulate, or one piece of a large one.
// Its target is count items of datatype, whose lowest byte is at offset.
type accessFrame struct {
	header
	region   uint32
	datatype uint8     // a kernel.Kind, or firstDerived plus the index of a defined datatype
	op       kernel.Op // of an accumulate
	_        uint16
	offset   int
	count    int
	position int // of the payload, among the target's packed bytes
}

// atomicFrame applies op to one element.
type atomicFrame struct {
	header
	region  uint32
	element kernel.Kind
	op      kernel.Op
	_       uint16
	offset  int
	operand kernel.Word // CompareSwap takes at most 8 bytes, and has its comparand in the upper half
}

// defineFrame gives an index to the derived datatype that its payload describes.
type defineFrame struct {
	header
	index uint64
}

// Each end of a stream remembers the last maxDerived datatypes that the origin has defined.
const firstDerived, maxDerived = 64, 32

// faultFrame says that an operation was not applied, because start..end is not all in the region.
// With wantsData it takes the place of that operation's reply.
type faultFrame struct {
	header
	region, _  uint32
	start, end int
}

// messageFrame begins a message.
type messageFrame struct {
	header
	context uint64
	tag     uint32
	source  uint32 // the sender's rank, as the receiver's status is to give it
	size    int    // of an RTS
	send    handle // of an RTS
}

// ctsFrame asks for the first size bytes of a send, on behalf of a receive.
type ctsFrame struct {
	header
	send, receive handle
	size          int
}

// dataFrame carries the next bytes for a receive or a call.
type dataFrame struct {
	header
	receive handle
}

// creditFrame gives back the credit of eager messages that the program has received.
type creditFrame struct {
	header
	credit int
}

// callFrame asks for a region's attachment at an address.
type callFrame struct {
	header
	region, _ uint32
	caller    handle // which the data frame of the reply is to name
	address   int
}

// holdFrame concerns a hold on a region's lock.
type holdFrame struct {
	header
	region   uint32 // as its owner knows it
	question uint32 // numbers a stream's lock frames and probes, and the answer to each
	answer   answer
}

// groupFrame concerns a region's group lock.
type groupFrame struct {
	header
	region uint32 // as the receiver knows it
	// A prompt says where the manager is, and a report where its sender is.
	replyRegion uint32
	manager     int

	grants uint32 // these are a grouplock.Report
	holds  uint8
	wants  [2]uint8

	mode, grant, recall uint8 // these are a grouplock.Order
	_                   [6]byte
}

// abortFrame says that a rank has failed. Its payload is the cause.
type abortFrame struct {
	header
	rank, status int
}
