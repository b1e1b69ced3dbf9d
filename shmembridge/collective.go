package shmembridge

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// Broadcast copies root's source to the start of dest on every PE of t, root too.
// Root is a number in t, and the others' source is ignored.
//
// In all collectives the slices may be any memory, symmetric or not, and may
// overlap. Lengths that are wrong on one PE give an error on all.
func Broadcast[T any](p *PE, t Team, dest, source []T, root int) error {
	return p.fail("Broadcast", broadcast(p, t, dest, source, root))
}

func broadcast[T any](p *PE, t Team, dest, source []T, root int) error {
	c, all, err := beginCollective(p, "shmembridge.Broadcast", t, dest, source, root)
	if err != nil {
		return err
	}
	if root < 0 || root >= len(all) {
		return errs.New(errs.Root, "the root is %d; the team's PEs are 0 to %d", root, len(all)-1)
	}
	n := all[root].source
	if err := all.checkRoom(n); err != nil {
		return err
	}
	if c.Rank() == root {
		copy(dest, source)
	}
	return c.Bcast(mpi.Buf(dest[:n]), root)
}

// Collect joins the sources of t's PEs, in order, at the start of every dest. Their lengths may differ.
func Collect[T any](p *PE, t Team, dest, source []T) error {
	return p.fail("Collect", collect(p, t, dest, source))
}

func collect[T any](p *PE, t Team, dest, source []T) error {
	c, all, err := beginCollective(p, "shmembridge.Collect", t, dest, source, 0)
	if err != nil {
		return err
	}
	counts, total := make([]int, len(all)), 0
	for pe, args := range all {
		counts[pe] = args.source
		total += args.source
	}
	if err := all.checkRoom(total); err != nil {
		return err
	}
	return c.Allgatherv(apart(source, dest), mpi.Buf(dest[:total]), counts, nil)
}

// Alltoall cuts source into a block for each PE of t. Block j of PE i becomes block i of PE j's dest.
func Alltoall[T any](p *PE, t Team, dest, source []T) error {
	c, err := beginEven(p, "shmembridge.Alltoall", t, dest, source)
	switch {
	case err != nil:
	case len(source)%c.Size() != 0:
		err = errs.New(errs.Count, "source has %d elements; that must be a multiple of the team's %d PEs", len(source), c.Size())
	default:
		err = c.Alltoall(apart(source, dest), mpi.Buf(dest[:len(source)]))
	}
	return p.fail("Alltoall", err)
}

// Reduce combines the sources of t's PEs, element by element, into the start of every dest.
func Reduce[T any](p *PE, t Team, dest, source []T, op mpi.Reducer) error {
	c, err := beginEven(p, "shmembridge.Reduce", t, dest, source)
	if err == nil {
		send := mpi.InPlace()
		if addressOfSlice(source) != addressOfSlice(dest) {
			send = apart(source, dest)
		}
		err = c.Allreduce(send, mpi.Buf(dest[:len(source)]), op)
	}
	return p.fail("Reduce", err)
}

// arguments is what each PE of a team gave to a collective call.
type arguments []struct{ dest, source, elementSize, root int }

func beginCollective[T any](p *PE, call string, t Team, dest, source []T, root int) (*mpi.Comm, arguments, error) {
	mine := arguments{{len(dest), len(source), sizeOf[T](), root}}[0]
	found, all, err := exchange(p, call, t, mine, layout.Of[T]().Err())
	if err != nil {
		return nil, nil, err
	}
	for pe, other := range all {
		switch first := all[0]; {
		case other.elementSize != first.elementSize:
			return nil, nil, errs.New(errs.Type, "an element has %d bytes on PE 0 of the team and %d on PE %d; all must use one type",
				first.elementSize, other.elementSize, pe)
		case other.root != first.root:
			return nil, nil, errs.New(errs.Root, "the root is %d on PE 0 of the team and %d on PE %d; all must give the same", first.root, other.root, pe)
		}
	}
	c, err := found.collectives()
	return c, all, err
}

// beginEven is beginCollective for a call whose sources, and results, all have one length.
func beginEven[T any](p *PE, call string, t Team, dest, source []T) (*mpi.Comm, error) {
	c, all, err := beginCollective(p, call, t, dest, source, 0)
	if err != nil {
		return nil, err
	}
	for pe, other := range all {
		if other.source != all[0].source {
			return nil, errs.New(errs.Size, "source has %d elements on PE 0 of the team and %d on PE %d; all must have the same", all[0].source, other.source, pe)
		}
	}
	return c, all.checkRoom(len(source))
}

func (all arguments) checkRoom(n int) error {
	for pe, args := range all {
		if args.dest < n {
			return errs.New(errs.Truncate, "the result has %d elements, but dest holds only %d on PE %d of the team", n, args.dest, pe)
		}
	}
	return nil
}

// apart is source, or a copy of it if it overlaps dest.
func apart[T any](source, dest []T) mpi.Buffer {
	from, to, size := addressOfSlice(source), addressOfSlice(dest), uintptr(sizeOf[T]())
	if from < to+uintptr(len(dest))*size && to < from+uintptr(len(source))*size {
		source = slices.Clone(source)
	}
	return mpi.Buf(source)
}
