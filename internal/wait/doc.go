// Package wait does all of a rank's waiting, and makes its communication progress.
//
// A wait spins, then yields its core, then sleeps on the rank's [Doorbell]. Until it sleeps
// it polls, which serves the rank's peers. When nothing waits, the rank's progress goroutine
// polls. That goroutine is idle while there is no traffic, and naps between polls while there is.
//
// # Whom to wake
//
// Whoever causes an event makes its change, fences, and then calls the [Door] of the rank
// that the event concerns. None of these makes a system call unless someone sleeps.
//
//	event                                   who may be asleep              call
//	a counter, lock or message is ready     any wait                       Door.WakeWaiters
//	user memory has been written            waits with Mode OnMemory       Door.WakeWatchers
//	there is work that can wait for a nap   the idle progress goroutine    Door.WakeIdleProgress
//	a peer is held up until somebody polls  the progress goroutine, if     Door.WakePoller
//	                                        no wait is polling
//	there is work for that goroutine alone  the progress goroutine         Door.WakeProgress
//	an armed transport has input            the progress goroutine         Waiter.TransportReady
//	the job has failed                      everyone                       Door.WakeAll
//
// # How to wait
//
//	call                       for                               polls   ends
//	Waiter.Until               anything that a peer does         yes     when done, or the job fails
//	Waiter.UntilContext        the same                          yes     with the context too
//	Waiter.Spin                Until's first stage alone         yes     within microseconds of quiet
//	Waiter.SpinOnCount         a count that is about to be met   no      within a microsecond
//	Waiter.SpinOnElement       a write that is about to come     no      within a microsecond
//	Waiter.SpinWithoutPolling  a short critical section          no      when done, or the job fails
//	Waiter.Step                one round, for a test             once    at once
//
// A rank has one doorbell, so an event wakes every wait that sleeps on it. Where more than a few
// sleep, those that name their words, with [Reason.On] or [Reason.OnElement], are spared that. One of
// them, the listener, yields and then sleeps on the doorbell for all, and wakes only those whose words have changed.
// The others sleep at once. A wait that has slept for long becomes dormant: the progress
// goroutine watches its word, and nobody listens for it.
//
// # Deadlocks and panics
//
// A search for a deadlock reads [Waiter.Sleep], confirms with [Waiter.Rouse], and ends the waits of a Free with
// [Waiter.Break]. A wait that a timer or a device can end must have the mode [External], as one with a context does.
// A goroutine of Oriel's own defers [Waiter.Recover].
//
// # How a call ends
//
// A call that completes operations ends in [Waiter.Completed]: a flush, an unlock, Sync, Quiet,
// a blocking put. A call that a program may poll with ends in [Waiter.Polled]: one that
// fetches a value, and Sync and the flushes, which make a loop's next load or get see more.
// A put or an atomic that returns no value is no poll, and so never yields. Both
// helpers report a failed job, so that no loop outlives one.
package wait
