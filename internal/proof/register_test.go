package proof_test

import (
	"cmp"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// A register is one int64 on each rank, in the middle of some memory, with all the ways to reach it.
type register struct {
	name string
	ways []way
}

// way carries out a call on the owner's register, and returns when it is complete there.
type way struct {
	name string
	bulk bool
	do   func(c call, owner int) (found int64, err error)
}

// A bulk accumulate has so many words before the register, and as many after it.
const flank = 64

var opOf = [numVerbs]mpi.Op{read: mpi.NoOp, add: mpi.Sum, exchange: mpi.Replace, blindAdd: mpi.Sum, blindWrite: mpi.Replace}

// openRegisters leaves its windows locked, and to Finalize.
func openRegisters(t *ranktest.T, world *mpi.Comm) []*register {
	const words = 2*flank + 2
	pe, err := shmembridge.Open(world)
	require.NoError(t, err)
	symmetric, err := shmembridge.Malloc[int64](pe, words)
	require.NoError(t, err)
	_, sharedWords, err := win.AllocateSharedOf[int64](words, nil, mpi.Must(world.SplitShared(0)))
	require.NoError(t, err)
	own, ownWords, err := win.AllocateOf[int64](words, nil, world)
	require.NoError(t, err)
	require.NoError(t, own.LockAll())
	bridged, err := shmembridge.FromWindow[int64](pe, own)
	require.NoError(t, err)

	return []*register{
		{"a symmetric object", append(overlappingWindows(t, world, symmetric, 0), throughBridge(pe, &symmetric[flank]))},
		{"an allocated window", append(overlappingWindows(t, world, ownWords, 0),
			throughBridge(pe, &bridged[flank]), byValue("its own window", own, func(int) int { return flank }))},
		{"a part of a shared window", overlappingWindows(t, world, sharedWords, 0)},
		{"ordinary memory", overlappingWindows(t, world, make([]int64, words), 0)},
		{"a misaligned word", overlappingWindows(t, world, mpi.Must(mpi.AllocMem[int64](world, words)), 5)},
	}
}

// overlappingWindows reaches the word that starts skew bytes into mem[flank], through a created window and a dynamic one.
func overlappingWindows(t *ranktest.T, world *mpi.Comm, mem []int64, skew int) (ways []way) {
	static, err := win.Create(mpi.Buf(mem), 1, nil, world)
	require.NoError(t, err)
	dynamic, err := win.CreateDynamic(nil, world)
	require.NoError(t, err)
	require.NoError(t, dynamic.Attach(mpi.Buf(mem)))
	addresses := make([]int, world.Size())
	require.NoError(t, world.Allgather(mpi.Buf([]int{mpi.Address(mpi.Buf(mem))}), mpi.Buf(addresses)))
	for _, v := range []struct {
		name  string
		w     *win.Win
		bases []int
	}{{"a created window", static, make([]int, world.Size())}, {"a dynamic window", dynamic, addresses}} {
		require.NoError(t, v.w.LockAll())
		disp := func(owner int) int { return v.bases[owner] + 8*flank + skew }
		ways = append(ways, byValue(v.name, v.w, disp), byBuffer(v.name, v.w, disp), inBulk(v.name, v.w, disp))
	}
	return ways
}

func byValue(name string, w *win.Win, disp func(owner int) int) way {
	return way{name: "value in " + name, do: func(c call, owner int) (int64, error) {
		switch verb(c.verb) {
		case read:
			return win.Load[int64](w, owner, disp(owner))
		case blindWrite:
			return 0, win.Store(w, c.operand, owner, disp(owner))
		case compareSwap:
			return win.CompareSwap(w, c.comparand, c.operand, owner, disp(owner))
		}
		return win.FetchOp(w, c.operand, owner, disp(owner), opOf[c.verb])
	}}
}

func byBuffer(name string, w *win.Win, disp func(owner int) int) way {
	return way{name: "buffer in " + name, do: func(c call, owner int) (found int64, err error) {
		switch verb(c.verb) {
		case blindAdd, blindWrite:
			err = w.Accumulate(mpi.Val(&c.operand), owner, disp(owner), opOf[c.verb])
		case compareSwap:
			err = w.CompareAndSwap(mpi.Val(&c.operand), mpi.Val(&c.comparand), mpi.Val(&found), owner, disp(owner))
		default:
			err = w.FetchAndOp(mpi.Val(&c.operand), mpi.Val(&found), owner, disp(owner), opOf[c.verb])
		}
		err = cmp.Or(err, w.Flush(owner))
		return found, err
	}}
}

// inBulk needs displacements in bytes.
func inBulk(name string, w *win.Win, disp func(owner int) int) way {
	operands, earlier := make([]int64, 2*flank+1), make([]int64, 2*flank+1)
	return way{name: "bulk in " + name, bulk: true, do: func(c call, owner int) (_ int64, err error) {
		operands[flank] = c.operand
		if first := disp(owner) - 8*flank; verb(c.verb) >= blindAdd {
			err = w.Accumulate(mpi.Buf(operands), owner, first, opOf[c.verb])
		} else {
			err = w.GetAccumulate(mpi.Buf(operands), mpi.Buf(earlier), owner, first, opOf[c.verb])
		}
		err = cmp.Or(err, w.Flush(owner))
		return earlier[flank], err
	}}
}

func throughBridge(pe *shmembridge.PE, word *int64) way {
	return way{name: "the bridge", do: func(c call, owner int) (int64, error) {
		switch verb(c.verb) {
		case read:
			return shmembridge.AtomicFetch(pe, word, owner)
		case add:
			return shmembridge.AtomicFetchAdd(pe, word, c.operand, owner)
		case exchange:
			return shmembridge.AtomicSwap(pe, word, c.operand, owner)
		case compareSwap:
			return shmembridge.AtomicCompareSwap(pe, word, c.comparand, c.operand, owner)
		case blindAdd:
			return 0, cmp.Or(shmembridge.AtomicAdd(pe, word, c.operand, owner), pe.Quiet())
		}
		return 0, cmp.Or(shmembridge.AtomicSet(pe, word, c.operand, owner), pe.QuietPE(owner))
	}}
}
