package errs_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
)

type job struct{ errs.Aborter }

func TestEveryClassHasItsOwnName(t *testing.T) {
	seen := map[string]bool{}
	for c := errs.Buffer; c <= errs.ProcFailed; c++ {
		assert.Regexp(t, `^MPI_ERR_[A-Z_]+$`, c.Error())
		assert.False(t, seen[c.Error()], c.Error())
		seen[c.Error()] = true
	}
	assert.EqualError(t, errs.Class(0), "MPI error class 0")
	assert.EqualError(t, errs.Class(1000), "MPI error class 1000")
}

func TestErrorNamesCallRankAndClassOnce(t *testing.T) {
	inner, j := errs.New(errs.RMARange, "bytes %d..%d are outside", 8, 16), &job{}
	require.EqualError(t, inner, "bytes 8..16 are outside [MPI_ERR_RMA_RANGE]")
	err := errs.In("win.Put", 0, j, errs.In("win.Get", 3, nil, inner))
	require.EqualError(t, err, "win.Put: rank 0: bytes 8..16 are outside [MPI_ERR_RMA_RANGE]")

	wrapped := fmt.Errorf("step 2: %w", err)
	assert.ErrorIs(t, wrapped, errs.RMARange)
	assert.NotErrorIs(t, wrapped, errs.RMASync)
	assert.Equal(t, errs.RMARange, errs.ClassOf(wrapped))
	assert.Same(t, j, errs.JobOf(wrapped))
	assert.NoError(t, errs.In("win.Put", 0, j, nil))
}

func TestForeignErrorIsOfClassOther(t *testing.T) {
	assert.EqualError(t, errs.In("mpi.Init", errs.NoRank, nil, io.EOF), "mpi.Init: EOF [MPI_ERR_OTHER]")
	assert.Nil(t, errs.JobOf(io.EOF))
}

func TestHandlerIsInheritedAndThenIndependent(t *testing.T) {
	cause, handled := errs.New(errs.Arg, "bad"), errors.New("handled")
	parent := errs.NewReporter(1, nil)
	parent.SetHandler(func(err error) error { return errors.Join(handled, err) })
	child := parent.Inherit(5)
	parent.SetHandler(nil)

	assert.EqualError(t, parent.Fail("f", cause), "f: rank 1: bad [MPI_ERR_ARG]")
	assert.EqualError(t, child.Fail("f", cause), "handled\nf: rank 5: bad [MPI_ERR_ARG]")
	assert.NoError(t, child.Fail("f", nil), "a handler never hears of success")
	assert.EqualError(t, (*errs.Reporter)(nil).Fail("f", cause), "f: bad [MPI_ERR_ARG]")
}
