package host

import "github.com/oriel-rma/oriel/internal/errs"

// Failure is the first thing that went wrong in a job.
type Failure struct {
	Rank     int // in the job
	Status   int // for the process's exit
	Cause    string
	Reported bool // the rank itself has told the user
}

// Err is what the failure is to the other ranks' calls.
func (f *Failure) Err() error {
	return errs.New(errs.ProcFailed, "rank %d of the job has failed: %s", f.Rank, f.Cause)
}

// Succeeded reports whether the rank has ended the job on purpose with status 0, as shmem's global exit may.
func (f *Failure) Succeeded() bool { return f.Status == 0 && f.Reported }

// MaxCause is the most of a cause that other ranks learn.
const MaxCause = 480

type failureRecord struct {
	rank, status, length int
	reported             bool
	cause                [MaxCause]byte // with the rest it fills whole cache lines
}

// Fail records f on behalf of self and wakes every rank, unless another failure came first.
func (h *Host) Fail(self int, f Failure) (first bool) {
	h.failing.Lock()
	defer h.failing.Unlock()
	if h.Failed() {
		return false
	}
	// The record is whole before it is named, so dying in between harms nobody.
	r := &h.ranks[self].failure
	r.rank, r.status, r.length, r.reported = f.Rank, f.Status, copy(r.cause[:], f.Cause), f.Reported
	for index := range h.ranks {
		h.Door(index).MarkFailed() // first, so that no fast path succeeds for a rank that knows of the failure
	}
	if !h.header.failed.CompareAndSwap(0, int32(self+1)) {
		return false
	}
	for index := range h.ranks {
		h.Door(index).WakeAll()
	}
	return true
}

// ClaimReport is true for only one caller on the host.
func (h *Host) ClaimReport() bool { return !h.header.claimed.Swap(true) }

// Failed reports whether the job has failed.
func (h *Host) Failed() bool { return h.header.failed.Load() != 0 }

// Failure is the job's failure, or nil.
func (h *Host) Failure() *Failure {
	if f := h.failure.Load(); f != nil {
		return f
	}
	index := h.header.failed.Load()
	if index == 0 {
		return nil
	}
	r := &h.ranks[index-1].failure
	h.failure.CompareAndSwap(nil, &Failure{r.rank, r.status, string(r.cause[:r.length]), r.reported})
	return h.failure.Load()
}
