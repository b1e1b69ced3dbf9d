package shmembridge

import (
	"cmp"
	"slices"

	"github.com/oriel-rma/oriel/backend"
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
	return moveAmong(p, "Broadcast", t, dest, source, root, func(c *mpi.Comm, all []arguments) error {
		if root < 0 || root >= len(all) {
			return errs.New(errs.Root, "the root is %d; the team's PEs are 0 to %d", root, len(all)-1)
		}
		n := all[root].source
		if err := checkRoom(all, n); err != nil {
			return err
		}
		if c.Rank() == root {
			copy(dest, source)
		}
		return c.Bcast(mpi.Buf(dest[:n]), root)
	})
}

// Collect joins the sources of t's PEs, in order, at the start of every dest. Their lengths may differ.
func Collect[T any](p *PE, t Team, dest, source []T) error {
	return moveAmong(p, "Collect", t, dest, source, 0, func(c *mpi.Comm, all []arguments) error {
		counts, total := make([]int, len(all)), 0
		for pe, args := range all {
			counts[pe] = args.source
			total += args.source
		}
		if err := checkRoom(all, total); err != nil {
			return err
		}
		return c.Allgatherv(apart(source, dest), mpi.Buf(dest[:total]), counts, nil)
	})
}

// Alltoall cuts source into a block for each PE of t. Block j of PE i becomes block i of PE j's dest.
func Alltoall[T any](p *PE, t Team, dest, source []T) error {
	return moveAmong(p, "Alltoall", t, dest, source, 0, func(c *mpi.Comm, all []arguments) error {
		if err := checkEven(all); err != nil {
			return err
		}
		if len(source)%c.Size() != 0 {
			return errs.New(errs.Count, "source has %d elements; that must be a multiple of the team's %d PEs", len(source), c.Size())
		}
		return c.Alltoall(apart(source, dest), mpi.Buf(dest[:len(source)]))
	})
}

// Alltoalls is the strided Alltoall, of n elements for each PE. Element i of block j is at (j*n + i) * stride.
// Strides are in elements, and at least 1.
func Alltoalls[T any](p *PE, t Team, dest, source []T, destStride, sourceStride, n int) error {
	pes := p.TeamNPEs(t)
	localErr := cmp.Or(layout.Of[T]().Err(), checkStridedBlocks(pes, n, len(dest), len(source), destStride, sourceStride))
	mine := arguments{dest: n, source: n, elementSize: sizeOf[T]()}
	return exchangeAmong(p, "Alltoalls", t, mine, localErr, func(c *mpi.Comm, all []arguments) error {
		if pe := slices.IndexFunc(all, func(other arguments) bool { return other != all[0] }); pe >= 0 {
			return errs.New(errs.Size, "n is %d on PE 0 of the team and %d on PE %d; all must give the same", all[0].source, all[pe].source, pe)
		}
		sent, received := make([]T, pes*n), make([]T, pes*n)
		for i := range sent {
			sent[i] = source[i*sourceStride]
		}
		if err := c.Alltoall(mpi.Buf(sent), mpi.Buf(received)); err != nil {
			return err
		}
		for i, element := range received {
			dest[i*destStride] = element
		}
		return nil
	})
}

// checkStridedBlocks checks one PE's arguments of Alltoalls. Dest and source are lengths.
func checkStridedBlocks(pes, n, dest, source, destStride, sourceStride int) error {
	b := Blocks{pes * n, 1, destStride, sourceStride}
	switch err := b.checkStrides(); {
	case n < 0:
		return errs.New(errs.Count, "n is %d; it must not be negative", n)
	case err != nil, n == 0:
		return err
	case n > source/pes, b.span(sourceStride, 1) > source:
		return errs.New(errs.Buffer, "source has %d elements, which is too few for %d blocks of %d at a stride of %d", source, pes, n, sourceStride)
	case b.span(destStride, 1) > dest:
		return errs.New(errs.Truncate, "dest has %d elements, which is too few for %d blocks of %d at a stride of %d", dest, pes, n, destStride)
	}
	return nil
}

// Reduce combines the sources of t's PEs, element by element, into the start of every dest.
func Reduce[T any](p *PE, t Team, dest, source []T, op mpi.Reducer) error {
	return moveAmong(p, "Reduce", t, dest, source, 0, func(c *mpi.Comm, all []arguments) error {
		if err := checkEven(all); err != nil {
			return err
		}
		send := mpi.InPlace()
		if addressOfSlice(source) != addressOfSlice(dest) {
			send = apart(source, dest)
		}
		return c.Allreduce(send, mpi.Buf(dest[:len(source)]), op)
	})
}

// collective runs body as the collective call named on t. Body gets every member's
// arguments, so that all judge them alike. A local error on one member fails the call on all.
func collective[A comparable](p *PE, call string, t Team, mine A, localErr error, body func(on *team, all []A) error) error {
	if err := p.checkOutsideBlock(); err != nil {
		return err
	}
	on, err := p.enter(t)
	if err != nil {
		return err
	}
	defer on.members.LeaveCollective()
	if err := on.members.Announce("shmembridge." + call); err != nil {
		return err
	}
	all, err := backend.Exchange(on.members, mine, localErr)
	if err != nil {
		return err
	}
	return body(on, all)
}

// arguments is what one PE gave to a collective that moves data. Dest and source are lengths.
type arguments struct{ dest, source, elementSize, root int }

// moveAmong is collective for the calls that move data, which are MPI's once the members agree on the type and the root.
func moveAmong[T any](p *PE, call string, t Team, dest, source []T, root int, body func(*mpi.Comm, []arguments) error) error {
	return exchangeAmong(p, call, t, arguments{len(dest), len(source), sizeOf[T](), root}, layout.Of[T]().Err(), body)
}

func exchangeAmong(p *PE, call string, t Team, mine arguments, localErr error, body func(*mpi.Comm, []arguments) error) error {
	return p.fail(call, collective(p, call, t, mine, localErr, func(on *team, all []arguments) error {
		for pe, other := range all {
			switch first := all[0]; {
			case other.elementSize != first.elementSize:
				return errs.New(errs.Type, "an element has %d bytes on PE 0 of the team and %d on PE %d; all must use one type",
					first.elementSize, other.elementSize, pe)
			case other.root != first.root:
				return errs.New(errs.Root, "the root is %d on PE 0 of the team and %d on PE %d; all must give the same", first.root, other.root, pe)
			}
		}
		c, err := on.collectives()
		if err != nil {
			return err
		}
		return body(c, all)
	}))
}

// checkEven checks a call whose sources, and results, all have one length.
func checkEven(all []arguments) error {
	for pe, other := range all {
		if other.source != all[0].source {
			return errs.New(errs.Size, "source has %d elements on PE 0 of the team and %d on PE %d; all must have the same", all[0].source, other.source, pe)
		}
	}
	return checkRoom(all, all[0].source)
}

// checkRoom checks that every dest holds a result of n elements.
func checkRoom(all []arguments, n int) error {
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
