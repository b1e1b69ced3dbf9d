package mpi_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// loggedFile is a file in memory that records the offset and the length of each call.
type loggedFile struct {
	data  []byte
	calls [][2]int
	err   error
}

func (f *loggedFile) WriteAt(p []byte, off int64) (int, error) {
	f.calls = append(f.calls, [2]int{int(off), len(p)})
	return copy(f.data[off:], p), f.err
}

func (f *loggedFile) ReadAt(p []byte, off int64) (int, error) {
	f.calls = append(f.calls, [2]int{int(off), len(p)})
	if f.err != nil {
		return 0, f.err
	}
	return bytes.NewReader(f.data).ReadAt(p, off)
}

func TestFileRunsAreJoined(t *testing.T) {
	for _, c := range []struct {
		fileType mpi.Datatype
		off      int64
		file     string
		calls    [][2]int
	}{
		{mpi.Byte, 2, "..abcdef....", [][2]int{{2, 6}}},
		{mpi.Int32, 0, "abcdef......", [][2]int{{0, 6}}},
		{mpi.Must(mpi.Byte.Vector(2, 1, 2)), 1, ".a.bc.de.f..", [][2]int{{1, 1}, {3, 2}, {6, 2}, {9, 1}}},
		{mpi.Must(mpi.Byte.Subarray([]int{4, 3}, []int{2, 3}, []int{1, 0}, mpi.OrderC)), 0, "...abcdef...", [][2]int{{3, 6}}},
		{mpi.Must(mpi.Byte.Subarray([]int{3, 4}, []int{3, 2}, []int{0, 1}, mpi.OrderC)), 0, ".ab..cd..ef.", [][2]int{{1, 2}, {5, 2}, {9, 2}}},
		{mpi.Must(mpi.Byte.Vector(2, 3, -4)), 5, ".def.abc....", [][2]int{{5, 3}, {1, 3}}},
	} {
		for _, stride := range []int{1, 2} {
			spaced := mpi.Must(mpi.Byte.Vector(6, 1, stride))
			out, in := make([]byte, 12), make([]byte, 12)
			for i, letter := range []byte("abcdef") {
				out[i*stride] = letter
			}
			f := &loggedFile{data: []byte("............")}
			require.NoError(t, mpi.WriteAt(f, c.off, c.fileType, mpi.Buf(out).As(1, spaced)))
			assert.Equal(t, c.file, string(f.data))
			require.NoError(t, mpi.ReadAt(f, c.off, c.fileType, mpi.Buf(in).As(1, spaced)))
			assert.Equal(t, out, in)
			assert.Equal(t, slices.Repeat(c.calls, 2), f.calls, c.fileType)
		}
	}
}

func TestALongRunFromABufferWithGapsGoesInPieces(t *testing.T) {
	const mebibyte, rows = 1 << 20, 65
	row := make([]byte, mebibyte)
	row[mebibyte-1] = 7
	f := &loggedFile{data: make([]byte, rows*mebibyte)}
	require.NoError(t, mpi.WriteAt(f, 0, mpi.Byte, mpi.Buf(row).As(1, mpi.Must(mpi.Byte.Vector(rows, mebibyte, 0)))))
	assert.Equal(t, [][2]int{{0, 64 * mebibyte}, {64 * mebibyte, mebibyte}}, f.calls)
	assert.Equal(t, rows, bytes.Count(f.data, []byte{7}))
}

func TestFileErrors(t *testing.T) {
	f, four := &loggedFile{data: make([]byte, 8)}, mpi.Buf(make([]byte, 4))
	for _, c := range []struct {
		off      int64
		fileType mpi.Datatype
		buf      mpi.Buffer
		class    mpi.Class
	}{
		{-1, mpi.Byte, four, mpi.ErrArg},
		{math.MaxInt64 - 3, mpi.Byte, four, mpi.ErrArg},
		{1, mpi.Must(mpi.Byte.Vector(4, 1, -1)), four, mpi.ErrArg},
		{0, mpi.Datatype{}, four, mpi.ErrType},
		{0, mpi.Must(mpi.Byte.Contiguous(0)), four, mpi.ErrType},
		{0, mpi.Must(mpi.Byte.Resized(0, 1<<62)), four, mpi.ErrCount},
		{0, mpi.Byte, mpi.Buf([]string{"text"}), mpi.ErrType},
		{0, mpi.Byte, four.As(5, mpi.Byte), mpi.ErrBuffer},
		{0, mpi.Byte, mpi.InPlace(), mpi.ErrBuffer},
	} {
		ranktest.Refused(t, mpi.WriteAt(f, c.off, c.fileType, c.buf), c.class, "mpi.WriteAt")
		ranktest.Refused(t, mpi.ReadAt(f, c.off, c.fileType, c.buf), c.class, "mpi.ReadAt")
	}
	ranktest.Refused(t, mpi.WriteAt(nil, 0, mpi.Byte, four), mpi.ErrArg)
	ranktest.Refused(t, mpi.ReadAt(nil, 0, mpi.Byte, four), mpi.ErrArg)
	ranktest.OK(t, mpi.WriteAt(f, 99, mpi.Byte, mpi.Buffer{}), mpi.ReadAt(f, 99, mpi.Must(mpi.Byte.Contiguous(0)), mpi.Buf([]int{})))
	assert.Empty(t, f.calls)

	assert.NoError(t, mpi.ReadAt(f, 4, mpi.Byte, four))
	for _, off := range []int64{5, 8, 99} {
		err := mpi.ReadAt(f, off, mpi.Byte, four)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		assert.NotErrorIs(t, err, io.EOF)
	}
	assert.ErrorIs(t, mpi.WriteAt(f, 5, mpi.Byte, four), io.ErrShortWrite)

	f.calls, f.err = nil, errors.New("the disk is broken")
	sparse := mpi.Must(mpi.Byte.Resized(0, 2))
	assert.ErrorIs(t, mpi.WriteAt(f, 0, sparse, four), f.err)
	assert.ErrorIs(t, mpi.ReadAt(f, 0, sparse, four), f.err)
	assert.Len(t, f.calls, 2, "the first error ends a call")
}

// Six ranks write a 4 x 6 array in blocks of 2 x 2, and read it back by columns.
func sharesAFile(t *ranktest.T, world *mpi.Comm) {
	me, name := world.Rank(), ""
	if me == 0 {
		created := mpi.Must(os.CreateTemp("", "oriel-test-"))
		name = created.Name()
		defer os.Remove(name)
		require.NoError(t, created.Close())
	}
	f := mpi.Must(os.OpenFile(mpi.Must(mpi.BcastValue(world, name, 0)), os.O_RDWR, 0))
	defer f.Close()
	part := func(sizes, starts []int) mpi.Datatype {
		return mpi.Must(mpi.Int.Subarray([]int{4, 6}, sizes, starts, mpi.OrderC))
	}
	top, left := me/3*2, me%3*2
	first, column := 6*top+left, make([]int, 4)
	ranktest.OK(t, mpi.WriteAt(f, 16, part([]int{2, 2}, []int{top, left}), mpi.Buf([]int{first, first + 1, first + 6, first + 7})), world.Barrier())
	ranktest.OK(t, mpi.ReadAt(f, 16, part([]int{4, 1}, []int{0, me}), mpi.Buf(column)))
	assert.Equal(t, []int{me, me + 6, me + 12, me + 18}, column)
	assert.ErrorIs(t, mpi.ReadAt(f, 64, part([]int{4, 1}, []int{0, me}), mpi.Buf(column)), io.ErrUnexpectedEOF)
}
