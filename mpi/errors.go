package mpi

import (
	"fmt"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Class is an MPI error class; test for one with errors.Is. An error's text
// names the call, the calling rank, the values at fault and what was allowed.
type Class = errs.Class

// The error classes.
const (
	ErrBuffer      = errs.Buffer      // a layout outside its own buffer, or memory that is not symmetric
	ErrCount       = errs.Count       // a count that is negative, too large or not the one required
	ErrType        = errs.Type        // elements with pointers, or a datatype that the call can't take
	ErrTag         = errs.Tag         // a tag out of range
	ErrComm        = errs.Comm        // a nil or freed communicator
	ErrRank        = errs.Rank        // a rank or PE out of range
	ErrRequest     = errs.Request     // an invalid request
	ErrRoot        = errs.Root        // a root out of range
	ErrGroup       = errs.Group       // a group with ranks that the communicator or window lacks
	ErrOp          = errs.Op          // an op that the type or the call lacks
	ErrArg         = errs.Arg         // any other bad argument
	ErrTruncate    = errs.Truncate    // more data than the receiving side holds
	ErrOther       = errs.Other       // an error of no other class
	ErrAssert      = errs.Assert      // an assertion that the call doesn't take, or that is untrue
	ErrBase        = errs.Base        // FreeMem of memory that is not from AllocMem
	ErrDisp        = errs.Disp        // a negative displacement, or a unit below 1
	ErrInfoValue   = errs.InfoValue   // a bad value of a known info key
	ErrLockType    = errs.LockType    // a lock type that is neither Exclusive nor Shared
	ErrNoMem       = errs.NoMem       // memory that can't be had
	ErrRMAAttach   = errs.RMAAttach   // memory that can't be attached or detached
	ErrRMAConflict = errs.RMAConflict // accesses that conflict
	ErrRMAFlavor   = errs.RMAFlavor   // a call that this flavor of window lacks
	ErrRMARange    = errs.RMARange    // bytes outside the target's window or object
	ErrRMAShared   = errs.RMAShared   // a shared window over more than one host
	ErrRMASync     = errs.RMASync     // a call that is illegal in the present epoch
	ErrSize        = errs.Size        // a negative size, or sizes that must be equal and are not
	ErrUnsupported = errs.Unsupported // what this build or this placement of ranks can't do
	ErrWin         = errs.Win         // a nil or freed window
	ErrProcFailed  = errs.ProcFailed  // a rank has died or failed, or left while it was needed
)

// RankError is the first failure in a job. Every ErrProcFailed that a failure caused wraps one, for errors.As,
// and so does the error of [Run]. Its field Rank is a rank of the job, whatever the communicator, and Cause says what happened there.
type RankError = errs.RankError

// Must panics if err is not nil. It is for datatypes and groups built from constants.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Errhandler is given a failed call's error, and the call returns its result.
// Communicators, windows and PEs inherit it from the communicator that they are
// made from.
type Errhandler func(err error) error

// ErrorsReturn is the default Errhandler: the call returns its error.
func ErrorsReturn(err error) error { return err }

// ErrorsAreFatal prints the error with the caller's file and line, and ends the
// job. Under [Run] that text is Run's result. An error that came from no job is a panic.
func ErrorsAreFatal(err error) error {
	if err == nil {
		return nil
	}
	located := fmt.Errorf("%s: %w", caller.Here().Place, err)
	if job := errs.JobOf(err); job != nil {
		job.Abort(1, located)
	}
	panic(located)
}
