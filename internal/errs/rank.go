package errs

import (
	"errors"
	"fmt"
)

// ErrDeadlock is wrapped by the error of a call that was ended because it could never have completed.
var ErrDeadlock = errors.New("deadlock")

// RankError is the first failure in a job.
type RankError struct {
	// Rank is a rank of the job, whatever the communicator.
	Rank int
	// Cause is the first line of what went wrong there, or what the other ranks know of it.
	Cause string
}

func (e *RankError) Error() string {
	return fmt.Sprintf("rank %d of the job has failed: %s", e.Rank, e.Cause)
}

// RankFailed is the error of a call that a rank's failure has ended.
func RankFailed(rank int, cause string) error {
	first := &RankError{rank, cause}
	return Wrap(ProcFailed, first, "%v", first)
}
