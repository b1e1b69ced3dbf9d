package win

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/queuelock"
	"github.com/oriel-rma/oriel/mpi"
)

// Mutex excludes ranks and goroutines alike, first come first served. Waiters sleep, and poll no network:
// a handover takes the same few messages however many wait. It needs no epoch, and completes no
// operation, so flush those that it protects before Unlock.
type Mutex struct {
	word  *Win
	locks *queuelock.Locks
}

// NewMutex is collective.
func NewMutex(comm *mpi.Comm) (*Mutex, error) {
	word, err := openWord("win.NewMutex", comm)
	if word == nil {
		return nil, err
	}
	return &Mutex{word, queuelock.New(word.team)}, nil
}

// Lock returns once the caller holds m.
func (m *Mutex) Lock() error {
	w, err := m.open()
	if err == nil {
		err = m.locks.Lock(m.tail())
	}
	return w.fail("Mutex.Lock", err)
}

// TryLock takes m if nobody holds it, and never waits for one who does.
func (m *Mutex) TryLock() (acquired bool, err error) {
	w, err := m.open()
	if err == nil {
		acquired, err = m.locks.TryLock(m.tail())
	}
	return acquired, w.fail("Mutex.TryLock", err)
}

// Unlock releases m, which one of this rank's goroutines must hold.
func (m *Mutex) Unlock() error {
	w, err := m.open()
	if err == nil {
		var held bool
		if held, err = m.locks.Unlock(m.tail(), func() error { return nil }); !held {
			err = errs.New(errs.RMASync, "this rank does not hold the Mutex; call Lock or TryLock first")
		}
	}
	return w.fail("Mutex.Unlock", err)
}

// Free is collective. On a rank that holds m or waits for it, Free fails at once and changes nothing, as [Win.Free] does under a lock.
func (m *Mutex) Free() error {
	w, err := m.open()
	switch {
	case err != nil:
	case !m.locks.Idle() && w.team.Runtime().Err() == nil:
		err = errs.New(errs.RMASync, "this rank holds the Mutex, or waits for it; call Unlock first")
	default:
		return w.Free()
	}
	return w.fail("Mutex.Free", err)
}

func (m *Mutex) open() (*Win, error) {
	if m == nil {
		m = new(Mutex)
	}
	return m.word, checkWord(m.word, "Mutex")
}

func (m *Mutex) tail() queuelock.Tail { return queuelock.Tail{Home: &m.word.target(0).Target} }
