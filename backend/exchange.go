package backend

import (
	"bytes"
	"errors"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
)

// Exchange returns every member's value, which must hold no pointers. If any
// member gives a local error, all get an error: their own, or else the first's. It
// is how collective constructors fail together.
func Exchange[T any](t *Team, value T, localErr error) ([]T, error) {
	type record struct {
		class errs.Class
		value T
	}
	records := make([]record, t.Size())
	records[t.rank].value = value
	if localErr != nil {
		records[t.rank].class = errs.ClassOf(localErr)
	}
	if err := t.allgather(layout.BytesOf(records)); err != nil {
		return nil, err
	}
	if failed := slices.IndexFunc(records, func(r record) bool { return r.class != 0 }); failed >= 0 {
		return nil, t.shareError(failed, records[failed].class, localErr)
	}
	values := make([]T, len(records))
	for rank := range records {
		values[rank] = records[rank].value
	}
	return values, nil
}

// Agree is Exchange without a value.
func (t *Team) Agree(localErr error) error {
	_, err := Exchange(t, struct{}{}, localErr)
	return err
}

func (t *Team) shareError(failed int, class errs.Class, own error) error {
	text := make([]byte, 512)
	if t.rank == failed {
		copy(text, errs.Detail(own))
	}
	if err := t.broadcast(text, failed); err != nil {
		return err
	}
	if own != nil {
		return own
	}
	return errs.New(class, "the call failed on rank %d: %s", failed, bytes.TrimRight(text, "\x00"))
}

// allgather goes up a binomial tree and down again, which opens the fewest streams.
func (t *Team) allgather(all []byte) error {
	tree, each := pattern.Binomial(t.rank, t.Size(), 0), len(all)/t.Size()
	for child := range tree.Up() {
		if err := t.receiveBytes(all[child.Lo*each:child.Hi*each], child.Peer); err != nil {
			return err
		}
	}
	if up := tree.Parent; up.Peer != pattern.None {
		if err := t.sendBytes(all[up.Lo*each:up.Hi*each], up.Peer); err != nil {
			return err
		}
	}
	return t.broadcast(all, 0)
}

func (t *Team) broadcast(data []byte, root int) error {
	tree := pattern.Binomial(t.rank, t.Size(), root)
	if tree.Parent.Peer != pattern.None {
		if err := t.receiveBytes(data, tree.Parent.Peer); err != nil {
			return err
		}
	}
	for child := range tree.Down() {
		if err := t.sendBytes(data, child.Peer); err != nil {
			return err
		}
	}
	return nil
}

func (t *Team) sendBytes(data []byte, dest int) error {
	r := t.Send(syncLane, layout.BytesData(data), dest, exchangeTag)
	return r.Wait()
}

func (t *Team) receiveBytes(data []byte, source int) error {
	status, err := t.ReceiveNow(syncLane, layout.BytesData(data), source, exchangeTag)
	if errors.Is(err, errs.Truncate) || err == nil && status.Bytes != len(data) {
		return errs.New(errs.Other, "rank %d is in another collective call; all ranks must make the same calls in the same order", source)
	}
	return err
}
