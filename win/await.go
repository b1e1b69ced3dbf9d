package win

import (
	"cmp"
	"context"

	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

var forElement = wait.Reason{Text: "a write to its part of a window", Mode: wait.OnMemory}

// Await sleeps until the element at disp of this rank's part satisfies ok, and returns it. It needs no epoch.
// It reads the element as [Load] does, whatever wrote it, and may miss a value that does not last. Ok must depend on nothing else.
// If ctx ends first its error is returned as it is, and no error handler sees it.
func Await[T any](ctx context.Context, w *Win, disp int, ok func(T) bool) (T, error) {
	t := layout.Of[T]()
	var last T
	err := cmp.Or(w.check(), checkContext(ctx, ok == nil), checkBasic(t))
	if err == nil {
		err = w.await(ctx, disp, t.Kind(), func(element kernel.Word) bool {
			last = layout.FromWord[T](element)
			return ok(last)
		})
	}
	return last, w.fail("Await", err)
}

// Await is the function [Await].
func (w *Of[T]) Await(ctx context.Context, index int, ok func(T) bool) (T, error) {
	return Await(ctx, w.win(), index, ok)
}

func (w *Win) await(ctx context.Context, disp int, k kernel.Kind, ok func(kernel.Word) bool) error {
	me, waiter := w.team.Rank(), w.team.Runtime().Waiter()
	waiter.Profile.Called()
	at, err := w.span(me, disp, element(k))
	done := func() bool {
		var value kernel.Word
		if err = cmp.Or(err, w.check()); err == nil {
			value, err = w.target(me).Unprofiled().Fetch(at.Offset, kernel.NoOp, k, kernel.Word{}, 0)
		}
		return err != nil || ok(value)
	}
	if done() || waiter.Spin(done) {
		return err
	}
	why := forElement
	if mem := w.Memory(); len(mem) > 0 {
		why = why.OnElement(mem[at.Offset:][:k.Size()])
	} else if w.device != nil {
		why.Mode |= wait.External // a kernel may write it
	}
	w.awaits.Add(1)
	defer w.awaits.Add(-1)
	waitErr := waiter.UntilContext(ctx, why, nil, done)
	return cmp.Or(err, waitErr)
}

// endAwaits follows Free. A wait that watches its element would not notice that the window is gone.
func (w *Win) endAwaits() {
	if w.awaits.Load() != 0 {
		w.team.Runtime().Waiter().Rouse()
	}
}
