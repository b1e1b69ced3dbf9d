// Package profile records where a rank's time goes. Package report turns the records of a job into files.
//
// A [Recorder] hears of calls, through a [Meter] for each target, and of waits, from package wait. Each finds
// its own call site on the stack, so the two need no state in common, and no call has to pass a site along.
//
// Calls and bytes are counted exactly, and every wait is timed. To read the clock costs several times as much
// as a small operation, so of calls that are short only a sample is timed, which stands for the rest.
//
// Memory grows with the call sites and the peers that a rank uses, and never with the length of its run.
package profile
