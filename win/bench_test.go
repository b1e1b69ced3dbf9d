package win_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

// form is one way to reach an element of rank 1.
type form struct {
	name string
	call func(w *win.Win, disp int) error
}

// everyForm is each operation in each of its forms. They take their operand from in, and fetch into out.
func everyForm[T int8 | int16 | int32 | int64](in, out *T) []form {
	origin, result := mpi.Val(in), mpi.Val(out)
	wait := func(r req.Request, err error) error {
		if err != nil {
			return err
		}
		return r.Wait()
	}
	keep := func(old T, err error) error {
		*out = old
		return err
	}
	return []form{
		{"Put", func(w *win.Win, disp int) error { return w.Put(origin, 1, disp) }},
		{"Rput", func(w *win.Win, disp int) error { return wait(w.Rput(origin, 1, disp)) }},
		{"Get", func(w *win.Win, disp int) error { return w.Get(result, 1, disp) }},
		{"Rget", func(w *win.Win, disp int) error { return wait(w.Rget(result, 1, disp)) }},
		{"Accumulate", func(w *win.Win, disp int) error { return w.Accumulate(origin, 1, disp, mpi.Sum) }},
		{"Raccumulate", func(w *win.Win, disp int) error { return wait(w.Raccumulate(origin, 1, disp, mpi.Bxor)) }},
		{"GetAccumulate", func(w *win.Win, disp int) error { return w.GetAccumulate(origin, result, 1, disp, mpi.Max) }},
		{"RgetAccumulate", func(w *win.Win, disp int) error { return wait(w.RgetAccumulate(origin, result, 1, disp, mpi.Replace)) }},
		{"FetchAndOp", func(w *win.Win, disp int) error { return w.FetchAndOp(origin, result, 1, disp, mpi.Sum) }},
		{"CompareAndSwap", func(w *win.Win, disp int) error { return w.CompareAndSwap(origin, result, result, 1, disp) }},
		{"Load", func(w *win.Win, disp int) error { return keep(win.Load[T](w, 1, disp)) }},
		{"Store", func(w *win.Win, disp int) error { return win.Store(w, *in, 1, disp) }},
		{"FetchOp", func(w *win.Win, disp int) error { return keep(win.FetchOp(w, *in, 1, disp, mpi.Sum)) }},
		{"CompareSwap", func(w *win.Win, disp int) error { return keep(win.CompareSwap(w, *out, *in, 1, disp)) }},
	}
}

// BenchmarkOperations times each form and width, with its flush, on an allocated window. ORIEL_ENGINE picks the engine.
func BenchmarkOperations(b *testing.B) {
	require.NoError(b, mpi.Run(2, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		w := mpi.Must(win.Allocate(64, 1, nil, world))
		if world.Rank() == 0 {
			_ = w.Lock(1, epoch.Shared)
			timeForms[int8](b, w)
			timeForms[int16](b, w)
			timeForms[int32](b, w)
			timeForms[int64](b, w)
			_ = w.Unlock(1)
		}
		return w.Free()
	}))
}

func timeForms[T int8 | int16 | int32 | int64](b *testing.B, w *win.Win) {
	for _, f := range everyForm(new(T(1)), new(T)) {
		b.Run(fmt.Sprintf("%s/%T", f.name, T(0)), func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				_, _ = f.call(w, 0), w.Flush(1) // errors are fatal
			}
		})
	}
}

// BenchmarkTyped times an operation and its flush on a typed window, beside the same on its Win.
func BenchmarkTyped(b *testing.B) {
	require.NoError(b, mpi.Run(1, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		w, one := mpi.Must(win.New[int64](1, nil, world)), []int64{1}
		_ = w.LockAll()
		for _, f := range []struct {
			name string
			call func()
		}{
			{"Put/Win", func() { _ = w.Win.Put(mpi.Buf(one), 0, 0) }},
			{"Put/Of", func() { _ = w.Put(one, 0, 0) }},
			{"Get/Win", func() { _ = w.Win.Get(mpi.Buf(one), 0, 0) }},
			{"Get/Of", func() { _ = w.Get(one, 0, 0) }},
			{"Accumulate/Win", func() { _ = w.Win.Accumulate(mpi.Buf(one), 0, 0, mpi.Sum) }},
			{"Accumulate/Of", func() { _ = w.Accumulate(one, 0, 0, mpi.Sum) }},
			{"FetchOp/Win", func() { _, _ = win.FetchOp[int64](w.Win, 1, 0, 0, mpi.Sum) }},
			{"FetchOp/Of", func() { _, _ = w.FetchOp(1, 0, 0, mpi.Sum) }},
		} {
			b.Run(f.name, func(b *testing.B) {
				for b.ReportAllocs(); b.Loop(); {
					f.call()
					_ = w.Flush(0)
				}
			})
		}
		_ = w.UnlockAll()
		return w.Free()
	}))
}
