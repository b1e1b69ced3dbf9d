// Package backend is the runtime under windows and the shmem bridge: memory that
// other ranks may reach, and the engines that move bytes to and from it.
//
// Programs use only [Engine], [ParseEngine] and [Survey]. The rest is for Oriel's other
// packages: it can be had only from arguments of internal types, and may change.
//
// # The model
//
//   - A [Runtime] is one rank of a job, with its heap, its connections and its way to wait.
//   - A [Team] is an ordered set of ranks, with a barrier and messages of its own.
//   - A [Region] is memory on each rank of a team, its part, which the others may reach.
//     A window is a region, whose parts may differ in size, and the rules of its epochs.
//   - A [Target] is one rank's part of a region, as an origin reaches it. It uses loads,
//     stores and CPU atomics where the part is mapped, and otherwise the [Port] of an engine.
//   - A [SymmetricHeap] is a list of regions whose parts are equal, divided alike on every rank.
//     A [Context] is a stream of operations on one, with Targets of its own.
//
// Each way to synchronise has a file that opens with its messages: fence.go, pscw.go,
// lock.go and flush.go. Ranks that synchronise through shared memory form a node.
//
// # Engines
//
// The engine is chosen for each peer and region, when the region is made.
//
//	engine  ACLSHMEM's  reaches                            an operation is
//	Direct  MTE         heap memory on this host, and      a copy or a CPU atomic,
//	                    any memory in this process         complete at the call
//	Copy    SDMA        a local peer's ordinary memory     a frame in a shared ring
//	TCP     UDMA        any peer                           a frame on a connection
//	Fabric  RDMA        any peer                           an RDMA write or read, or a frame
package backend
