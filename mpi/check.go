package mpi

// Check turns checking on, as ORIEL_CHECK=1 does. Every one-sided operation then
// completes as late as its rules allow, and a changed buffer, conflicting accesses,
// a broken assertion or collective calls that differ give an error that names both
// places. In a build with -race, loads and stores that race with an operation are reported
// too. All ranks must agree. It is slow, and meant for tests; see docs/debugging.md.
func Check() Option { return func(o *options) { o.Check = true } }
