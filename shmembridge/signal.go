package shmembridge

import (
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/shmemop"
)

// Signal is the types of a signal word. Whoever sees a signal sees its data, and
// every earlier put to this PE from the same context. Any number of PEs and goroutines may write one.
type Signal interface {
	int32 | uint32 | int64 | uint64
}

// SigOp is how a signal changes its word.
type SigOp int32

// Both are atomic.
const (
	SignalSet SigOp = 0
	SignalAdd SigOp = 1
)

// PutSignal is Put, and then a SignalOp on pe's copy of sig. Both are complete on return.
func PutSignal[T any, S Signal](p *PE, dest, source []T, sig *S, value S, op SigOp, pe int) error {
	return p.fail("PutSignal", putSignal(p, dest, source, len(source)*sizeOf[T](), sig, value, op, pe, put))
}

// PutSignalNBI starts a PutSignal. Source must not change until [PE.Quiet] has completed it.
func PutSignalNBI[T any, S Signal](p *PE, dest, source []T, sig *S, value S, op SigOp, pe int) error {
	return p.fail("PutSignalNBI", putSignal(p, dest, source, len(source)*sizeOf[T](), sig, value, op, pe, put|nbi))
}

// PutmemSignal is PutSignal for the first nbytes of source.
func PutmemSignal[T any, S Signal](p *PE, dest, source []T, nbytes int, sig *S, value S, op SigOp, pe int) error {
	return p.fail("PutmemSignal", putSignal(p, dest, source, nbytes, sig, value, op, pe, put))
}

// PutmemSignalNBI is PutSignalNBI for the first nbytes of source.
func PutmemSignalNBI[T any, S Signal](p *PE, dest, source []T, nbytes int, sig *S, value S, op SigOp, pe int) error {
	return p.fail("PutmemSignalNBI", putSignal(p, dest, source, nbytes, sig, value, op, pe, put|nbi))
}

// PutBlocksSignalNBI is PutSignalNBI for blocks.
func PutBlocksSignalNBI[T any, S Signal](p *PE, dest, source []T, b Blocks, sig *S, value S, op SigOp, pe int) error {
	var t transfer
	err := planBlocks(&t, p, dest, source, b, pe, put)
	if err == nil {
		err = signalAfter(p, &t, sig, value, op, pe, put|nbi)
	}
	return p.fail("PutBlocksSignalNBI", err)
}

// SignalOp sets or adds to pe's copy of sig, after every earlier put to pe. [PE.Quiet] completes it.
func SignalOp[S Signal](p *PE, sig *S, value S, op SigOp, pe int) error {
	return p.fail("SignalOp", signalAfter(p, &transfer{}, sig, value, op, pe, nbi))
}

// SignalFetch atomically reads this PE's copy of sig.
func SignalFetch[S Signal](p *PE, sig *S) (S, error) {
	return fetch(p, "SignalFetch", sig, kernel.NoOp, kernel.Word{}, 0, p.MyPE())
}

// SignalWaitUntil is WaitUntil, and returns the value that ended the wait.
func SignalWaitUntil[S Signal](p *PE, sig *S, cmp Cmp, value S) (S, error) {
	seen, _, err := watchOne(p, sig, cmp, value, block)
	return S(seen), p.fail("SignalWaitUntil", err)
}

func putSignal[T any, S Signal](p *PE, dest, source []T, nbytes int, sig *S, value S, op SigOp, pe int, how mode) error {
	var t transfer
	if err := t.plan(p, layout.Of[T](), layout.BytesOf(dest), layout.BytesOf(source), nbytes, pe); err != nil {
		return err
	}
	return signalAfter(p, &t, sig, value, op, pe, how)
}

// signalAfter runs t, if the signal too passes its checks, and sends the signal behind it without a round trip between them.
func signalAfter[S Signal](p *PE, t *transfer, sig *S, value S, op SigOp, pe int, how mode) error {
	update, err := shmemop.SignalUpdate(int32(op))
	if err != nil {
		return err
	}
	to, offset, err := p.heap().Resolve(addressOf(sig), sizeOf[S](), pe)
	if err != nil {
		return err
	}
	ticket, err := t.start(how)
	if err == nil {
		err = p.context.Order(pe)
	}
	if err != nil {
		return err
	}
	if how&nbi != 0 {
		return to.Signal(offset, update, kindOf[S](), layout.ToWord(value))
	}
	if _, err = to.Fetch(offset, update, kindOf[S](), layout.ToWord(value), 0); err != nil {
		return err
	}
	return t.finish(how, ticket)
}
