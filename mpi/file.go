package mpi

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// maxStaged bounds the copy through which a buffer with gaps goes to or from a file.
const maxStaged = 64 << 20

// WriteAt writes buf to the bytes of f that fileType, repeated from off, selects. It is local.
// With a Subarray type each rank saves its block of a global array.
//
// Bytes that are adjacent in the file take one call of f.WriteAt, or one for each 64 MiB if buf has
// gaps. The bytes between are left alone, so ranks may write their blocks of one file at once.
func WriteAt(f io.WriterAt, off int64, fileType Datatype, buf Buffer) error {
	err := eachFileRun(f, off, fileType, buf, layout.Data.Pack, nil, func(run []byte, at int64) error {
		n, err := f.WriteAt(run, at)
		if err == nil && n < len(run) {
			err = io.ErrShortWrite
		}
		return err
	})
	return errs.In("mpi.WriteAt", errs.NoRank, nil, err)
}

// ReadAt is the reverse of [WriteAt]. If f ends too soon the error is io.ErrUnexpectedEOF,
// for errors.Is, and buf may be partly filled.
func ReadAt(f io.ReaderAt, off int64, fileType Datatype, buf Buffer) error {
	err := eachFileRun(f, off, fileType, buf, nil, layout.Data.Unpack, func(run []byte, at int64) error {
		switch n, err := f.ReadAt(run, at); {
		case n == len(run):
			return nil
		case err == nil, errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		default:
			return err
		}
	})
	return errs.In("mpi.ReadAt", errs.NoRank, nil, err)
}

// eachFileRun gives transfer the memory for each run of the file. If buf has gaps that is a
// copy, which pack fills before the transfer, or unpack empties after it.
func eachFileRun(f any, off int64, fileType Datatype, buf Buffer,
	pack, unpack func(layout.Data, []byte, int), transfer func(run []byte, at int64) error,
) error {
	data, err := layout.Buffer(buf).Data()
	if err != nil {
		return err
	}
	size := data.Bytes()
	view, start, err := fileView(f, off, fileType.unwrap(), size)
	if err != nil {
		return err
	}
	mem, contiguous := data.Contiguous()
	most := size
	if !contiguous {
		most = maxStaged
	}
	var staged []byte
	done := 0
	joinRuns(view, size, most, func(offset, length int) bool {
		var run []byte
		if contiguous {
			run = mem[done:][:length]
		} else {
			staged = slices.Grow(staged[:0], length)
			run = staged[:length]
		}
		if !contiguous && pack != nil {
			pack(data, run, done)
		}
		at := start + int64(offset)
		if err = transfer(run, at); err != nil {
			err = fmt.Errorf("bytes %d..%d of the file: %w", at, at+int64(length), err)
			return false
		}
		if !contiguous && unpack != nil {
			unpack(data, run, done)
		}
		done += length
		return true
	})
	return err
}

// fileView is as many items of t as hold size bytes, and where in the file their lowest byte is.
func fileView(f any, off int64, t *layout.Type, size int) (view layout.Shape, start int64, err error) {
	view.Type = t
	switch {
	case f == nil:
		return view, 0, errs.New(errs.Arg, "the file is nil")
	case t.Err() != nil:
		return view, 0, t.Err()
	case off < 0:
		return view, 0, errs.New(errs.Arg, "the offset is %d; it must be at least 0", off)
	case size == 0:
		return view, off, nil
	case t.Size() == 0:
		return view, 0, errs.New(errs.Type, "the file type %v selects no bytes, and the buffer has %d", t, size)
	}
	view.Count = (size-1)/t.Size() + 1
	lo, hi, err := view.Bounds()
	if err == nil && (int64(lo) < -off || int64(hi) > math.MaxInt64-off) {
		err = errs.New(errs.Arg, "%d items of %v touch bytes %d..%d from offset %d; all must be in 0..%d",
			view.Count, t, lo, hi, off, int64(math.MaxInt64))
	}
	return view, off + int64(lo), err
}

// joinRuns yields the runs that hold view's first size bytes, with adjacent ones joined, in pieces of
// at most most bytes. A layout keeps runs apart where two items, or two of its parts, merely touch.
func joinRuns(view layout.Shape, size, most int, yield func(offset, length int) bool) {
	start, end, more := 0, 0, true
	flush := func() {
		for more && start < end {
			length := min(end-start, most)
			more = yield(start, length)
			start += length
		}
	}
	view.Runs(0, size, func(offset, length int) bool {
		if offset != end {
			flush()
			start = offset
		}
		end = offset + length
		return more
	})
	flush()
}
