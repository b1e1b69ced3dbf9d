package shm

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NewFile returns the descriptor of an empty memfd. It has no name, so nothing is
// left behind, and the size of /dev/shm does not matter.
func NewFile() (int, error) {
	fd, err := unix.MemfdCreate("oriel", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, fmt.Errorf("memfd_create: %w", err)
	}
	// With this seal ranks can grow the file in any order without undoing each other.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK); err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("sealing a memfd: %w", err)
	}
	return fd, nil
}

// NewSharedSpace returns the space in the memfd fd, which it takes over. One file
// serves the whole host, so that a rank can map any peer's chunk without that
// peer's help, and needs one descriptor however many peers it has.
func NewSharedSpace(fd int) *Space { return newSpace(&memfd{fd}) }

type memfd struct{ fd int }

func (*memfd) isShared() bool   { return true }
func (*memfd) place(mem []byte) { preferOwnNode(mem) }

func (*memfd) maxEnd() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) != nil {
		return math.MaxInt
	}
	return int(min(limit.Cur, math.MaxInt))
}

func (f *memfd) create(id ChunkID, mapped []byte) ([]byte, error) {
	if err := unix.Ftruncate(f.fd, int64(id.Start+id.Size)); errors.Is(err, unix.EFBIG) {
		return nil, tooLongFile(id.Start+id.Size, f.maxEnd())
	} else if err != nil && !errors.Is(err, unix.EPERM) {
		return nil, err
	}
	return f.open(id, mapped)
}

// open maps the chunk anew if the addresses after mapped are taken. Both mappings then show the same pages.
func (f *memfd) open(id ChunkID, mapped []byte) ([]byte, error) {
	if len(mapped) >= id.Size {
		return mapped, nil
	}
	if len(mapped) > 0 {
		end, more := Address(mapped)+len(mapped), id.Size-len(mapped)
		rest, err := f.mapNear(end, id.Start+len(mapped), more)
		if err != nil {
			return nil, err
		}
		if Address(rest) == end {
			return lengthen(mapped, id.Size), nil
		}
		_ = unix.MunmapPtr(unsafe.Pointer(&rest[0]), uintptr(more)) // It fails only for bad arguments.
	}
	if id.Size < hugePage {
		return f.mapNear(0, id.Start, id.Size)
	}
	// The kernel packs mappings tightly, and aligns none for huge pages. In this
	// range, which Linux and the race detector leave alone, a chunk has room to grow.
	const far, width = 1 << 46, 1 << 44
	return f.mapNear(far+rand.IntN(width)&^(hugePage-1), id.Start, id.Size)
}

//go:nocheckptr
func lengthen(mem []byte, size int) []byte { return unsafe.Slice(&mem[0], size) }

// mapNear maps part of the file at address if that is free, and otherwise anywhere.
//
//go:nocheckptr
func (f *memfd) mapNear(address, start, size int) ([]byte, error) {
	if err := probeAddressSpace(size); err != nil {
		return nil, err
	}
	p, err := unix.MmapPtr(f.fd, int64(start), unsafe.Add(nil, address), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), size), nil
}

func (f *memfd) resident([]chunk) int {
	var info unix.Stat_t
	_ = unix.Fstat(f.fd, &info) // To count nothing errs on the safe side.
	return int(info.Blocks) * 512
}

// release reads the file where it can't punch a hole, as under gVisor. Unlike a load, a read makes no page resident.
func (f *memfd) release(start int, pages []byte) {
	if unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(start), int64(len(pages))) == nil {
		return
	}
	contents := make([]byte, min(len(pages), 256<<10))
	for piece := range slices.Chunk(pages, len(contents)) {
		if n, _ := unix.Pread(f.fd, contents[:len(piece)], int64(start)); n == len(piece) {
			clearWritten(piece, contents)
		} else {
			clearWritten(piece, piece)
		}
		start += len(piece)
	}
}

// close lays anonymous pages over the file's. Where that fails the file stays mapped, which is as safe.
func (f *memfd) close(chunks []chunk) {
	for _, c := range chunks {
		_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&c.mem[0]), uintptr(len(c.mem)), unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	}
	_ = unix.Close(f.fd)
	f.fd = -1
}
