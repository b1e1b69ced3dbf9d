// Package wire is the protocol that the Copy, TCP and Fabric engines share: RMA operations,
// tagged messages, window locks and the end of a job, as frames on a stream of bytes.
//
// # Streams and frames
//
// A rank has one [Endpoint], and the endpoint has one conn for each peer that it has talked to.
// A conn is an ordered stream of frames in each direction, which a transport carries. A frame
// is 40 bytes and then a payload; frame.go lists the kinds. A large payload is never buffered
// whole. The sender writes it from the caller's memory, and the receiver reads it into its place.
//
// The four protocols below share that one stream, and one lock, because each relies on its order
// against the others: an unlock, or the message of a fence, follows the operations that it ends.
//
// Two ranks that flood each other can't deadlock, because a rank always reads and no handler
// waits for a peer. Memory is bounded at the origin, which limits both what it has yet to send and
// the replies that it has asked for. The receiver trusts nothing: a frame that no correct
// peer could have sent fails the job, in that peer's name.
//
// # RMA
//
// A [Port] issues operations on one region of one peer. The origin numbers them, and the target
// serves them in order. So a reply to operation n shows that all up to n are complete, and
// two counters tell the state of every operation: the first whose buffer is still needed (which
// decides local completion), and the last that is complete at both ends.
//
//	origin                              target
//	put 1                  ---------->  checks the range, stores
//	get 2                  ---------->  checks the range
//	                       <----------  reply with the data: 1 and 2 are complete
//	put 3, with wantsAck   ---------->
//	                       <----------  empty reply: 3 is complete
//
// Small operations gather in a batch. A flush sets wantsAck on the batch's last operation, or
// sends a flush frame if that operation has left. A derived datatype is described once, in a define
// frame, and later frames name it by an index. An operation that is out of range gets a fault
// frame, and the call that completes the operation returns the error. A large put that lends its buffer
// to the transport is followed by a flush frame at once, and is complete at the origin with that reply.
//
// A [Queue] cuts large transfers into operations of their own, so that others can go between them.
//
// # Messages
//
// A small message is eager: it leaves at once, against a credit that the receiver returns once the
// program has taken the message. Any other goes by rendezvous, and waits at its sender meanwhile.
//
//	sender                              receiver
//	RTS (request to send)  ---------->  matches a receive, now or later
//	                       <----------  CTS (clear to send)
//	data, data, ...        ---------->
//
// # Locks and queries
//
// The owner's runtime waits for a busy lock on the origin's behalf. Its answer can come late and must hold
// up no operation, so it is no reply to one. Nor is the answer to a query for the attachment at an address, which comes as a data
// frame. An unlock frame is an operation, so its acknowledgement is also the epoch's flush. lock.go has these frames,
// lock_lease.go saves the lock's round trip, and lock_group.go carries the messages of package grouplock.
//
// # Shutdown
//
// A rank that has waited long for a peer sends a watch frame, and the peer sends a finalize frame
// once it is in Finalize, so that the wait can end with an error. After the job's last barrier each
// rank sends a farewell. A stream that closes without one is a failure. An abort frame
// tells other hosts of a failure.
//
// # Fast paths
//
// A round trip through shared memory takes a few hundred nanoseconds, so instructions count there. A first
// reading can skip these, since the slow paths do all that they do: rma_small.go, which builds a small
// operation in place; stream_ring.go, which reads and writes a ring's slots directly; the joining of
// adjacent puts in [Port.Put]; and [Endpoint.TryReceive], which takes a message without matching it.
package wire
