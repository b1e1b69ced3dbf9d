// Package epoch holds the rules of MPI's access and exposure epochs: which call is
// legal when. It moves no data.
//
// Programs use its constants. [Rules] and [Protocol] are package win's, and may change.
//
// # States
//
// On each window a rank is an origin and a target. As an origin it is in at most one
// access epoch. A state in brackets lasts while the call that leads through it waits for
// other ranks.
//
//	idle --- Fence ----> [fencing] ------> fenced --- an operation ---> oneOp --- another ---> manyOps
//	idle --- Start ----------------------> started ---- Complete ---> [completing] -----> idle
//	idle --- LockAll --> [lockingAll] ---> lockedAll -- UnlockAll --> [unlockingAll] ---> idle
//	idle --- Lock -----------------------> passive ---- the last Unlock ----------------> idle
//	idle --- Free -----------------------> freed
//
// A fence only may open an epoch, so fenced has every way out that idle has, and a Post leads from it to idle.
// Fence and Free are also the ways out of oneOp and manyOps. Under NoSucceed, fencing ends in idle.
// The two states after fenced differ only in that oneOp goes back to fenced if its operation fails.
//
// In started and passive, each target has a state of its own:
//
//	started:  outside -- Start --> unposted -- an operation, once the target has called Post --> posted
//	passive:  outside -- Lock --> [locking] --> locked -- Unlock --> [unlocking] --> outside
//
// As a target a rank is exposed from Post until Wait, or a Test that reports true.
// That is independent of its access epoch, but excludes Fence and Free.
//
// # Calls
//
// In this table idle includes fenced, and "ops" is oneOp or manyOps. A call completes operations at
// both ends, unless the table says otherwise. The ranks of a node share their locks and their barrier
// in memory, and an operation on mapped memory is complete at its call, so those need no messages.
// On TCP an unlock's own acknowledgement is its flush.
//
//	call           legal in               completes          sends                       MPI-3.1
//	an operation   fenced, ops,           -                  itself                      11.3
//	               lockedAll; a target
//	               of Start or Lock
//	Fence          idle, ops;             all operations     a flush; a barrier          11.5.1
//	               not exposed
//	Start          idle                   -                  -                           11.5.2
//	Complete       started                all operations     a flush and "complete"      11.5.2
//	                                                         to each target
//	Post           any but ops;           -                  "post" to each origin       11.5.2
//	               not exposed
//	Wait, Test     exposed                the origins', on   -                           11.5.2
//	                                      this rank
//	Lock           idle, passive; the     -                  a lock request              11.5.3
//	               target is not locked
//	Unlock         the target is locked   those on it        a flush; an unlock          11.5.3
//	LockAll        idle                   -                  a request for a lease,      11.5.3
//	                                                         once for each node
//	UnlockAll      lockedAll              all operations     a flush                     11.5.3
//	Flush          lockedAll; the target  those on it        a flush                     11.5.4
//	               is locked
//	FlushAll       lockedAll, passive     all operations     a flush to each             11.5.4
//	Rflush,        as Flush, FlushAll     the same, with     the same                    -
//	RflushAll                             its request
//	FlushLocal,    as Flush, FlushAll     the same, at the   -                           11.5.4
//	FlushLocalAll                         origin only
//	Sync           any                    -                  -                           11.5.4
//	Free           as Fence               all operations     a flush; a barrier          11.2.5
//
// An illegal call gives ErrRMASync, or ErrWin in freed, and changes no state. Nor does an operation
// that fails. A call that closes an epoch may report an earlier operation's error, or a failed job,
// and closes the epoch all the same.
//
// # Calls that race
//
// Each arrow is one atomic step, so of two goroutines that want the same arrow, one gets it. A
// bracketed state admits no operation, and only its own call leaves it. So nobody can release
// a lock that has yet to be granted, or put while a fence is under way. The window is freed from
// the moment that Free is called, not when it returns.
//
// An operation reads the state and holds nothing. If it races with the call that closes its
// epoch, it may be let in and yet not be completed by that call. Such a program is erroneous.
// Two operations that overlap after a fence open its epoch even if both fail.
package epoch
