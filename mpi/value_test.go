package mpi_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

func TestValues(t *testing.T) {
	ranktest.Run(t, 3, inTurn(sendsValues, receivesValuesInManyGoroutines, refusesBadValues, refusesAValueBeyondMemory,
		failsToSpreadTogether, failsNonblockingCallsTogether, progressesWhileTheCallerIsAway))
}

func third[T, U any](_ T, _ U, err error) error { return err }

func sendsValues(t *ranktest.T, c *mpi.Comm) {
	values := []map[string][]int{{"a": {1, 2}}, nil, {strings.Repeat("long", 20<<10): {3}}, {"b": {4}}}
	for tag, want := range values {
		switch c.Rank() {
		case 2:
			require.NoError(t, mpi.SendValue(c, want, 0, tag))
		case 0:
			probed := mpi.Must(c.Probe(2, mpi.AnyTag))
			got, status, err := mpi.RecvValue[map[string][]int](c, mpi.AnySource, mpi.AnyTag)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.Equal(t, mpi.Status{Source: 2, Tag: tag, Bytes: probed.Bytes}, status)
		}
	}
	require.NoError(t, mpi.SendValue(c, "to nobody", mpi.ProcNull, 0))
	got, status, err := mpi.RecvValue[string](c, mpi.ProcNull, 0)
	assert.Equal(t, []any{"", mpi.ProcNull, nil}, []any{got, status.Source, err})
}

// Each message has another size, so a receive that took another's would be found out.
func receivesValuesInManyGoroutines(t *ranktest.T, c *mpi.Comm) {
	const goroutines, each = 8, 10
	text := func(source, tag int) string { return strings.Repeat(fmt.Sprint(source, tag), 1+tag*tag*8) }
	if c.Rank() != 0 {
		for tag := range goroutines * each / 2 {
			require.NoError(t, mpi.SendValue(c, text(c.Rank(), tag), 0, tag))
		}
		return
	}
	var seen sync.Map
	var receivers sync.WaitGroup
	for range goroutines {
		receivers.Go(func() {
			for range each {
				got, status, err := mpi.RecvValue[string](c, mpi.AnySource, mpi.AnyTag)
				_, twice := seen.LoadOrStore(status, true)
				assert.True(t, err == nil && got == text(status.Source, status.Tag) && !twice, "%+v: %v", status, err)
			}
		})
	}
	receivers.Wait()
}

func refusesBadValues(t *ranktest.T, c *mpi.Comm) {
	me := c.Rank()
	assert.ErrorIs(t, mpi.SendValue(c, 1, c.Size(), 0), mpi.ErrRank)
	assert.ErrorIs(t, mpi.SendValue(c, 1, me, mpi.AnyTag), mpi.ErrTag)
	assert.ErrorIs(t, mpi.SendValue(c, make(chan int), me, 0), mpi.ErrType)
	assert.ErrorIs(t, third(mpi.RecvValue[int](c, -9, 0)), mpi.ErrRank)
	assert.ErrorIs(t, third(mpi.RecvValue[int](c, me, -1)), mpi.ErrTag)

	ranktest.OK(t, mpi.SendValue(c, "text", me, 0), c.Send(mpi.Buf([]int64{-1, -1}), me, 0), mpi.SendValue(c, 5, me, 0))
	assert.ErrorIs(t, third(mpi.RecvValue[int](c, me, 0)), mpi.ErrType)
	assert.ErrorIs(t, third(mpi.RecvValue[int](c, me, 0)), mpi.ErrType)
	got, _, err := mpi.RecvValue[int](c, me, 0)
	assert.Equal(t, []any{5, nil}, []any{got, err})
}

// A datatype whose items all lie in one place lets a rank announce more than any host has.
func refusesAValueBeyondMemory(t *ranktest.T, c *mpi.Comm) {
	const size = 1 << 50
	switch c.Rank() {
	case 2:
		ranktest.OK(t, c.Send(mpi.Val(new(int64)).As(size/8, mpi.Must(mpi.Int64.Resized(0, 0))), 0, 0), mpi.SendValue(c, 5, 0, 0))
	case 0:
		_, status, err := mpi.RecvValue[[]int](c, 2, 0)
		ranktest.Refused(t, err, mpi.ErrNoMem, fmt.Sprint(size))
		assert.Equal(t, size, status.Bytes)
		got, _, err := mpi.RecvValue[int](c, 2, 0)
		assert.Equal(t, []any{5, nil}, []any{got, err})
	}
}

func spreadsValues(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	// From nothing to more than travels along a tree.
	words := func(from, to int) []string {
		if (from+to)%3 == 2 {
			return nil
		}
		return slices.Repeat([]string{fmt.Sprint(from, " to ", to)}, 1+(from+to)%3*1500)
	}
	out, in := series(n, func(to int) []string { return words(me, to) }), series(n, func(from int) []string { return words(from, me) })
	assert.Equal(t, in, mpi.Must(mpi.AlltoallValue(c, out)))
	for _, root := range []int{0, n - 1} {
		gathered := mpi.Must(mpi.GatherValue(c, words(me, root), root))
		if me == root {
			assert.Equal(t, in, gathered)
			assert.Equal(t, words(me, me), mpi.Must(mpi.ScatterValue(c, out, root)))
		} else {
			assert.Nil(t, gathered)
			assert.Equal(t, words(root, me), mpi.Must(mpi.ScatterValue[[]string](c, nil, root)))
		}
	}
}

func failsToSpreadTogether(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	good, bad, short := slices.Repeat([]any{1}, n), slices.Repeat([]any{1}, n), make([]any, n)
	if me == 1 {
		bad[0], short = affine{}, short[1:] // gob has not been told of that type
	}
	for i, tc := range []struct {
		err  error
		want mpi.Class
	}{
		{second(mpi.GatherValue(c, bad[0], 0)), mpi.ErrType},
		{second(mpi.ScatterValue(c, bad, 1)), mpi.ErrType},
		{second(mpi.AlltoallValue(c, bad)), mpi.ErrType},
		{second(mpi.GatherValue(c, unreadable{}, 0)), mpi.ErrType},
		{second(mpi.ScatterValue(c, make([]unreadable, n), 0)), mpi.ErrType},
		{second(mpi.AlltoallValue(c, make([]unreadable, n))), mpi.ErrType},
		{second(mpi.ScatterValue(c, short, 1)), mpi.ErrCount},
		{second(mpi.AlltoallValue(c, short)), mpi.ErrCount},
		{second(mpi.GatherValue(c, 1, me)), mpi.ErrRoot},
		{second(mpi.GatherValue(c, 1, -me)), mpi.ErrRoot},
		{second(mpi.ScatterValue(c, good, me)), mpi.ErrRoot},
		{second(mpi.ScatterValue(c, good, n)), mpi.ErrRoot},
	} {
		assert.ErrorIs(t, tc.err, tc.want, "case %d", i)
	}
	assert.Equal(t, good, mpi.Must(mpi.AlltoallValue(c, good)))
}
