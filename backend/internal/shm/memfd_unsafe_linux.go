package shm

import (
	"errors"
	"fmt"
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

func (f *memfd) create(id ChunkID) ([]byte, error) {
	if err := unix.Ftruncate(f.fd, int64(id.Start+id.Size)); err != nil && !errors.Is(err, unix.EPERM) {
		return nil, err
	}
	return f.open(id)
}

func (f *memfd) open(id ChunkID) ([]byte, error) {
	if err := probeAddressSpace(id.Size); err != nil {
		return nil, err
	}
	p, err := unix.MmapPtr(f.fd, int64(id.Start), nil, uintptr(id.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), id.Size), nil
}

func (f *memfd) release(start int, pages []byte) {
	if unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(start), int64(len(pages))) != nil {
		clear(pages)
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
