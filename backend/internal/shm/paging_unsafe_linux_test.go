package shm_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// twoViews is a heap, and a function that gives one of its blocks as a peer maps it.
func (f *file) twoViews() (h *shm.Heap, inPeer func([]byte) []byte) {
	owner, _ := f.view()
	peer, _ := f.view()
	return shm.New(owner, 0, 0), func(mem []byte) []byte {
		mapped, err := peer.Map(owner.Locate(mem), len(mem))
		require.NoError(f, err)
		return mapped
	}
}

func TestAFewSmallBlocksKeepTheirPages(t *testing.T) {
	const size = 256 << 10
	f := newFile(t)
	h, _ := f.twoViews()
	mem := alloc(t, h, size)
	fill(mem, 1)
	require.True(t, h.Free(mem, false))
	assert.GreaterOrEqual(t, f.resident(), size)
	again := alloc(t, h, size-1000)
	assert.Same(t, &mem[0], &again[0])
	assert.True(t, holds(again, 0))

	blocks := [][]byte{again}
	for range 20 {
		blocks = append(blocks, alloc(t, h, size))
	}
	for _, mem := range blocks {
		require.True(t, h.Free(mem, false))
	}
	assert.LessOrEqual(t, f.resident(), mib)
}

func TestLargeBlocksHaveHugePagesForOwnerAndPeer(t *testing.T) {
	const size = 6 * mib
	f := newFile(t)
	h, inPeer := f.twoViews()
	alloc(t, h, 1)
	mem := alloc(t, h, size+100)
	before := hugeBytes(t, mem)
	if err := unix.Madvise(mem[:size], unix.MADV_COLLAPSE); err != nil || hugeBytes(t, mem) == 0 {
		t.Skip("the system gives no huge pages:", err)
	}
	assert.Equal(t, size, before)
	mapped := inPeer(mem)
	assert.True(t, holds(mapped, 0))
	assert.Equal(t, size, hugeBytes(t, mapped))
	assert.Less(t, f.resident(), size+mib, "no huge page reaches outside the block")
	require.True(t, h.Free(mem, false))
	assert.Less(t, f.resident(), mib)
}

// hugeBytes is how much of the mapping that mem starts is mapped as huge pages.
func hugeBytes(t *testing.T, mem []byte) int {
	maps, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	match := regexp.MustCompile(fmt.Sprintf(`(?ms)^%x-.*?^ShmemPmdMapped: +(\d+) kB`, shm.Address(mem))).FindSubmatch(maps)
	if match == nil {
		return 0
	}
	kibibytes, _ := strconv.Atoi(string(match[1]))
	return kibibytes << 10
}

func TestGrowingBlocksReuseTheirAddresses(t *testing.T) {
	h, inPeer := newFile(t).twoViews()
	var first, firstMapped *byte
	for size := sparse; size < 3*sparse; size += 41*mib + 1 {
		mem := alloc(t, h, size)
		mapped := inPeer(mem)
		if first == nil {
			first, firstMapped = &mem[0], &mapped[0]
		}
		require.Same(t, first, &mem[0])
		require.Same(t, firstMapped, &mapped[0])
		require.Zero(t, mem[0])
		mapped[0], mapped[size-1] = 1, 2
		require.EqualValues(t, 2, mem[size-1])
		require.True(t, h.Free(mem, false))
	}
}

func TestAChunkGrowsThoughTheAddressesAfterItAreTaken(t *testing.T) {
	h, inPeer := newFile(t).twoViews()
	large := alloc(t, h, sparse)
	for _, mem := range [][]byte{large, inPeer(large)} {
		p, err := unix.MmapPtr(-1, 0, unsafe.Add(unsafe.Pointer(&mem[0]), sparse), mib, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, unix.MunmapPtr(p, mib)) })
	}
	require.True(t, h.Free(large, false))
	kept := alloc(t, h, mib)
	fill(kept, 7)
	larger := alloc(t, h, 2*sparse)
	inPeer(larger)[2*sparse-1] = 1
	assert.EqualValues(t, 1, larger[2*sparse-1])
	assert.True(t, holds(inPeer(kept), 7))
	assert.True(t, h.Free(kept, false))
	assert.True(t, holds(large[:mib], 0), "a slice that outlives its block must not fault")
}

// withoutFallocate runs f on a thread for which that call fails, as punching a hole does under gVisor.
func withoutFallocate(t *testing.T, f func()) {
	err := waittest.Receive(t, "the thread", waittest.Go(func() error {
		runtime.LockOSThread() // for good, so that the thread and its filter end with the goroutine
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FALLOCATE, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		if _, _, errno := unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
			return errno
		}
		f()
		return nil
	}))
	if err != nil {
		t.Skip("the system takes no seccomp filter:", err)
	}
}

func TestFreeingWithoutHolesMakesNothingResident(t *testing.T) {
	f := newFile(t)
	h, inPeer := f.twoViews()
	mem := alloc(t, h, sparse)
	written := []int{0, 5*mib - 1, sparse - 1}
	for _, i := range written {
		inPeer(mem)[i] = 1
	}
	before := f.resident()
	withoutFallocate(t, func() { assert.True(t, h.Free(mem, false)) })
	assert.Equal(t, before, f.resident(), "neither more, nor less, which would mean that holes were punched")
	for _, i := range written {
		assert.Zero(t, mem[i])
	}
}

// policyAt is the NUMA policy of an address, or with nil that of the thread.
func policyAt(p *byte) (mode int32, nodes unix.CPUSet, err error) {
	flags := uintptr(0)
	if p != nil {
		flags = unix.MPOL_F_ADDR
	}
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&mode)), uintptr(unsafe.Pointer(&nodes)), 8*unsafe.Sizeof(nodes), uintptr(unsafe.Pointer(p)), flags, 0)
	if errno != 0 {
		err = errno
	}
	return mode, nodes, err
}

// The policy belongs to the file, so it holds for a peer that touches a page first.
func TestPagesPreferTheirOwnersNode(t *testing.T) {
	mode, _, err := policyAt(nil)
	var allowed, bound, node unix.CPUSet
	err = errors.Join(err, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for err == nil && !allowed.IsSet(cpu) {
		cpu++
	}
	links, _ := filepath.Glob(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/node[0-9]*", cpu))
	if err != nil || mode != unix.MPOL_DEFAULT || len(links) != 1 {
		t.Skip("the system has no NUMA policies, or has given this test one:", err)
	}
	number, _ := strconv.Atoi(filepath.Base(links[0])[len("node"):])
	bound.Set(cpu)
	node.Set(number)
	runtime.LockOSThread() // for good, since the thread's CPUs and policy change
	require.NoError(t, unix.SchedSetaffinity(0, &bound))

	h, inPeer := newFile(t).twoViews()
	for _, size := range []int{100, sparse, 2 * sparse} { // The last makes a chunk grow.
		mem := alloc(t, h, size)
		mode, nodes, err := policyAt(&inPeer(mem)[size-1])
		require.NoError(t, err)
		assert.EqualValues(t, unix.MPOL_PREFERRED, mode, "%d bytes", size)
		assert.Equal(t, node, nodes)
		require.True(t, h.Free(mem, false))
	}

	require.NoError(t, unix.SetMemPolicy(unix.MPOL_INTERLEAVE, &node))
	h, inPeer = newFile(t).twoViews()
	mode, _, err = policyAt(&inPeer(alloc(t, h, 100))[0])
	require.NoError(t, err)
	assert.NotEqualValues(t, unix.MPOL_PREFERRED, mode, "a policy from numactl stands")
}

func TestOnlyARankWithinOneNodeHasANode(t *testing.T) {
	const secondNode = "000000ff,0000ff00"
	var cpus unix.CPUSet
	cpus.Set(8)
	cpus.Set(39)
	assert.True(t, shm.Covers(secondNode, &cpus))
	assert.False(t, shm.Covers("", &cpus))
	cpus.Set(40)
	assert.False(t, shm.Covers(secondNode, &cpus))
}

// BenchmarkBlockLife times a block that is allocated, written and freed.
func BenchmarkBlockLife(b *testing.B) {
	fd, err := shm.NewFile()
	require.NoError(b, err)
	space := shm.NewSharedSpace(fd)
	defer space.Close()
	space.SetUsage(new(shm.Usage))
	h := shm.New(space, 0, 0)
	for _, size := range []int{64 << 10, mib, 16 * mib} {
		b.Run(fmt.Sprint(size>>10, "KiB"), func(b *testing.B) {
			for b.Loop() {
				mem, err := h.Alloc(size, false)
				require.NoError(b, err)
				clear(mem)
				h.Free(mem, false)
			}
		})
	}
}
