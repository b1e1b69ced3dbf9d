package errs

import (
	"errors"
	"fmt"
)

// NoRank is the rank of a call that belongs to no job, such as a datatype's constructor.
const NoRank = -1

// Error is a failure of some class. Lower packages give the class and the
// detail; the public call adds its own name and rank with In.
type Error struct {
	class  Class
	detail string
	call   string
	rank   int
	job    Aborter
	cause  error
}

// Aborter ends the job in which an error arose.
type Aborter interface {
	Abort(status int, cause error)
}

// exitFollower is an Aborter whose process may have to exit before its program hears that the job has ended.
type exitFollower interface{ FollowExit() }

// New returns an error of class c. The text says what happened, with the values
// at fault, and what would have been right.
func New(c Class, format string, args ...any) error {
	return &Error{class: c, detail: fmt.Sprintf(format, args...), rank: NoRank}
}

// Wrap is New for an error in which errors.Is and errors.As also find cause.
func Wrap(c Class, cause error, format string, args ...any) error {
	return &Error{class: c, detail: fmt.Sprintf(format, args...), rank: NoRank, cause: cause}
}

// In returns err as an error of the public call named, such as "win.Put", or nil
// if err is nil. The job may be nil.
func In(call string, rank int, job Aborter, err error) error {
	if err == nil {
		return nil
	}
	if follower, ok := job.(exitFollower); ok && ClassOf(err) == ProcFailed {
		follower.FollowExit()
	}
	return &Error{class: ClassOf(err), detail: Detail(err), call: call, rank: rank, job: job, cause: err}
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%s [%v]", e.detail, e.class)
	if e.rank != NoRank {
		text = fmt.Sprintf("rank %d: %s", e.rank, text)
	}
	if e.call != "" {
		text = e.call + ": " + text
	}
	return text
}

// Unwrap gives the class to errors.Is and errors.As.
func (e *Error) Unwrap() error { return e.class }

// Is lets errors.Is see the error that In or Wrap was given.
func (e *Error) Is(target error) bool { return errors.Is(e.cause, target) }

// As lets errors.As see that error too.
func (e *Error) As(target any) bool { return errors.As(e.cause, target) }

// ClassOf is err's class, or Other if it has none.
func ClassOf(err error) Class {
	if c, ok := errors.AsType[Class](err); ok {
		return c
	}
	return Other
}

// Detail is err's text without call, rank and class.
func Detail(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.detail
	}
	return err.Error()
}

// JobOf is the job in which err arose, or nil.
func JobOf(err error) Aborter {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.job
	}
	return nil
}
