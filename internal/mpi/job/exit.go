package job

// A job that a rank aborts with status 0 ends as one that has failed does, but it is a success, and nobody is told.

// FollowExit ends a rank's process if the job has been aborted with status 0, so
// that its program has no error to print. Goroutines can't be ended, and get the error.
func (r *Rank) FollowExit() {
	_, isProcess := r.ending.(*process)
	if f := r.Runtime.Failure(); isProcess && f != nil && f.Succeeded() {
		r.ending.abort(r, 0, f.Err())
	}
}
