package win

import (
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/req"
)

// Lock opens a passive epoch on rank, and holds the lock when it returns. Locks on several ranks may be held at once.
func (w *Win) Lock(rank int, t epoch.LockType, asserts ...epoch.Assert) error {
	if !w.has(rank) {
		return w.fail("Lock", w.checkRank(rank))
	}
	return w.fail("Lock", w.rules.Lock(rank, t, joined(asserts)))
}

// Unlock completes this rank's operations on rank, at both ends, and releases the lock.
func (w *Win) Unlock(rank int) error {
	if !w.has(rank) {
		return w.fail("Unlock", w.checkRank(rank))
	}
	return w.completed("Unlock", rank, w.rules.Unlock(rank))
}

// LockAll opens a passive epoch with a shared lock on every rank. It is not collective.
func (w *Win) LockAll(asserts ...epoch.Assert) error {
	err := w.check()
	if err == nil {
		err = w.rules.LockAll(joined(asserts))
	}
	return w.fail("LockAll", err)
}

// UnlockAll completes this rank's operations, at both ends, and ends the epoch of LockAll.
func (w *Win) UnlockAll() error { return w.do("UnlockAll", (*epoch.Rules).UnlockAll) }

// Flush completes this rank's operations on rank, at both ends.
func (w *Win) Flush(rank int) error {
	if t := w.target(rank); w.locked(t) {
		return w.completed("Flush", rank, t.Flush())
	}
	return w.fail("Flush", w.notLocked(rank))
}

// FlushLocal completes this rank's operations on rank at the origin, so that their buffers may be reused.
func (w *Win) FlushLocal(rank int) error {
	if t := w.target(rank); w.locked(t) {
		return w.completed("FlushLocal", rank, t.FlushLocal())
	}
	return w.fail("FlushLocal", w.notLocked(rank))
}

// FlushAll is Flush for every rank.
func (w *Win) FlushAll() error { return w.do("FlushAll", (*epoch.Rules).FlushAll) }

// Rflush starts a Flush. The request is complete when Flush would have returned, and may outlive the epoch.
func (w *Win) Rflush(rank int) (req.Request, error) {
	if !w.locked(w.target(rank)) {
		return w.started(request.Completed(request.Status{}), w.fail("Rflush", w.notLocked(rank)))
	}
	r, err := w.region.StartFlush(rank)
	return w.started(r, w.completed("Rflush", rank, err))
}

// RflushAll is Rflush for every rank.
func (w *Win) RflushAll() (req.Request, error) {
	var r request.Request
	err := w.check()
	if err == nil {
		err = w.rules.CheckPassive()
	}
	if err == nil {
		r, err = w.region.StartFlushAll()
	}
	return w.started(r, w.fail("RflushAll", err))
}

// started is what a call returns that has made the request r, unless it has failed.
func (w *Win) started(r request.Request, err error) (req.Request, error) {
	if err != nil {
		return req.Request{}, err
	}
	r.ReportTo(w.reporter)
	return req.Request(r), nil
}

// FlushLocalAll is FlushLocal for every rank.
func (w *Win) FlushLocalAll() error { return w.do("FlushLocalAll", (*epoch.Rules).FlushLocalAll) }

// Sync orders this rank's loads and stores against what others do to the window.
// It completes no operation, and works at any time.
func (w *Win) Sync() error {
	err := w.check()
	if err == nil {
		err = w.region.Sync()
	}
	return w.fail("Sync", err)
}

// locked reports whether t, which may be nil, is a rank on which this one has a lock.
func (w *Win) locked(t *target) bool { return t != nil && w.rules.Locked(t.epoch) }

// notLocked says why locked has reported false. For mpi.ProcNull that is no error.
func (w *Win) notLocked(rank int) error {
	if !w.has(rank) {
		return w.checkRank(rank)
	}
	return w.rules.NotLocked(rank)
}
