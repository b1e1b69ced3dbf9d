package gpu

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/shmemop"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// Local is the caller's side of a transfer, in host memory or in device memory. Its length is the transfer's.
type Local[T any] interface{ []T | Slice[T] }

// Put writes all of source to the start of pe's copy of dest.
func Put[T any, L Local[T]](p *PE, dest Slice[T], source L, pe int) error {
	return p.fail("Put", transfer(p, dest, source, pe, put))
}

// Get fills dest from the start of pe's copy of source.
func Get[T any, L Local[T]](p *PE, dest L, source Slice[T], pe int) error {
	return p.fail("Get", transfer(p, source, dest, pe, get))
}

// PutSignal is Put and then SignalOp, with no round trip between them. Whoever sees the signal sees the data.
func PutSignal[T any, L Local[T], S shmem.Signal](p *PE, dest Slice[T], source L, sig Slice[S], value S, op shmem.SigOp, pe int) error {
	update, err := shmemop.SignalUpdate(int32(op))
	if err = cmp.Or(p.checkElement(sig.span, pe), err); err == nil {
		err = transfer(p, dest, source, pe, putUnflushed)
	}
	if err != nil {
		return p.fail("PutSignal", err)
	}
	_, err = fetch(p, "PutSignal", sig, update, value, 0, pe)
	return err
}

// SignalOp atomically sets or adds to pe's copy of sig.
func SignalOp[S shmem.Signal](p *PE, sig Slice[S], value S, op shmem.SigOp, pe int) error {
	update, err := shmemop.SignalUpdate(int32(op))
	if err != nil {
		return p.fail("SignalOp", err)
	}
	_, err = fetch(p, "SignalOp", sig, update, value, 0, pe)
	return err
}

type direction int

const (
	get direction = iota
	put
	putUnflushed // the next operation on the same PE completes it
)

func transfer[T any, L Local[T]](p *PE, symmetric Slice[T], local L, pe int, way direction) error {
	if err := p.check(); err != nil {
		return err
	}
	var data layout.Data
	switch local := any(local).(type) {
	case []T:
		data = layout.BytesData(layout.BytesOf(local))
	case Slice[T]:
		if err := local.check(p); err != nil {
			return err
		}
		if local.size > 0 {
			data = layout.DeviceBytes(local.address(), local.size)
		}
	}
	return p.transfer(symmetric.span, data, pe, way)
}

func (p *PE) transfer(symmetric span, local layout.Data, pe int, way direction) (err error) {
	if err := p.checkPE(pe); err != nil {
		return err
	}
	if err := cmp.Or(symmetric.check(p), symmetric.checkRoom(local.Bytes())); err != nil || local.Bytes() == 0 {
		return err
	}
	port, at := symmetric.memory.Port(pe, symmetric.offset), backend.Span{Shape: local.Shape}
	if way == get {
		_, err = port.Get(at, local)
	} else if _, err = port.Put(at, local); err == nil && way == put {
		err = port.Flush()
	}
	return err
}
