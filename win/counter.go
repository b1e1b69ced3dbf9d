package win

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/mpi"
)

// Counter is an int64 that all ranks of a communicator share. It starts at 0, lies on
// rank 0, and needs no epoch. Any number of goroutines may use it at once.
type Counter struct{ word *Win }

// NewCounter is collective.
func NewCounter(comm *mpi.Comm) (*Counter, error) {
	word, err := openWord("win.NewCounter", comm)
	if word == nil {
		return nil, err
	}
	return &Counter{word}, nil
}

// Add atomically adds n, which may be 0 or negative, and returns the earlier value. It wraps around as an int64 does.
func (c *Counter) Add(n int64) (old int64, err error) {
	w, err := c.open()
	if err == nil {
		var earlier kernel.Word
		earlier, err = w.target(0).Fetch(0, kernel.Sum, kernel.Int64, kernel.Word{Lo: uint64(n)}, 0)
		old = int64(earlier.Lo)
	}
	return old, w.fail("Counter.Add", err)
}

// Free is collective, as [Win.Free] is.
func (c *Counter) Free() error {
	w, err := c.open()
	if err == nil {
		return w.Free()
	}
	return w.fail("Counter.Free", err)
}

func (c *Counter) open() (*Win, error) {
	if c == nil {
		c = new(Counter)
	}
	return c.word, checkWord(c.word, "Counter")
}

// openWord makes a window for the atomics of one 64-bit word on rank 0.
func openWord(call string, comm *mpi.Comm) (*Win, error) {
	return open(call, FlavorAllocate, mpi.Buffer{}, 8, 8, nil, comm, nil)
}

// checkWord is Win.check in the words of the type that hides w.
func checkWord(w *Win, owner string) error {
	switch {
	case w == nil:
		return errs.New(errs.Win, "the %s is nil; make one with New%[1]s", owner)
	case w.check() != nil:
		return errs.New(errs.Win, "the %s has been freed, by Free or by Finalize", owner)
	}
	return nil
}
