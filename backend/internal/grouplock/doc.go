// Package grouplock keeps LockAll and exclusive locks apart, at a cost that does not depend on a window's size.
//
// LockAll conflicts with an exclusive lock on any rank, and with nothing else. So a window has one group lock,
// which any number of ranks may hold at once in the same mode: [All] or [Exclusive]. LockAll takes only that, in
// the mode All. An exclusive Lock takes it in the mode Exclusive, besides its target's own lock. A shared Lock has no need of it.
//
// # Leases
//
// A node keeps the group lock in one mode, as a lease, until a rank wants the other mode. Under an open lease a rank takes
// the lock in shared memory, and writes only a count of its own. So a window that sees one kind of lock sends one request for each
// node, once. The window's rank 0 is the manager, which grants the leases, and each node's leader speaks to it for that node.
// A window on one node has no manager: whoever changes the node's state applies the manager's rules to it.
//
//	leader of node A              manager                 leader of node B, whose lease is for Exclusive
//	wants All         ---------->
//	                              recall      ---------->  closes the lease: no new holder comes in
//	                                          <----------  holds nothing, once the last holder has left
//	                  <----------  grant
//	lets its waiters in
//
// # Invariant
//
// A rank holds the group lock only in the mode of its node's lease, and all leases are for one mode.
//
// The first half holds because a rank counts itself and then looks whether the lease is open, while whoever ends a lease closes it and
// then looks at the counts: one of the two sees the other. Every other way in changes the state's version, which voids a look
// at the counts that is under way. The second half holds because the manager changes the mode only when every node
// has reported that it holds nothing, and believes that only of a report made after the node's last grant.
//
// # Progress
//
// The modes take turns. A waiter for the other mode closes every lease, and a change of mode lets in all who wait for the new one. So a
// waiter sees each other rank take at most one more turn. A rank that holds an exclusive lock from before the lease was closed may take
// further ones at once, since the other mode has to wait for that rank anyway. So ranks that take several exclusive locks meet no deadlock.
//
// Fairness can itself close a cycle: a holder waits, in a barrier perhaps, for a rank that the closed lease keeps out. So when a
// change of mode has been due for a tenth of a second, waiters for the old mode may overtake for half as long again. That recurs at
// 0.8 s, 6.4 s and so on. The closed intervals grow without bound, so holders of any duration in time leave within one.
//
// model_test.go searches every interleaving of a few ranks for a breach of any of this.
package grouplock
