package main

import (
	"time"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

// The window of the work rows has 80 MiB, more than the caches hold. Sizes and displacements are in 8-byte words.
const (
	linkWords    = 1 << 22 // each is the index of another link
	slotWords    = 1 << 20 // empty at first
	counterWords = 1 << 20 // each starts with an int32
	matrixSide   = 2048    // float64

	slotsAt    = linkWords
	countersAt = slotsAt + slotWords
	matrixAt   = countersAt + counterWords
	workWords  = matrixAt + matrixSide*matrixSide

	tileSide  = 64
	bulkWords = 16 * mebibyte / 8
)

// A workload is one rank's state in the work rows. What it reads goes into the checksum.
type workload struct {
	*rank
	random
	w        *win.Win
	part     []int64
	peer     int
	inbox    []int64
	ones     []float64
	checksum uint64
}

// work times what programs do: both ranks are active, and their addresses are scattered.
func work(r *rank) {
	l := &workload{rank: r, random: random(r.world.Rank()), peer: 1 - r.world.Rank()}
	l.inbox, l.ones = make([]int64, bulkWords), ones(8*bulkWords)
	l.w, l.part = openOf[int64](r, workWords)
	for i := range linkWords {
		l.part[i] = int64(l.below(linkWords))
	}

	l.w.LockAll()
	l.scattered()
	l.dependent()
	l.blocks()
	l.busyTarget()
	l.w.UnlockAll()
	l.epochs()

	for _, word := range l.part {
		l.note(word)
	}
	total := mpi.Must(mpi.AllreduceValue(r.world, l.checksum, mpi.Sum))
	r.report("work", float64(total>>16), "checksum") // a float64 holds 48 bits exactly
	l.w.Free()
}

func (l *workload) note(word int64) { l.checksum = (l.checksum + uint64(word)) * 0x100000001b3 }

// scattered has many small operations for each flush.
func (l *workload) scattered() {
	const many, line = 256, 8
	w, peer, inbox, one := l.w, l.peer, l.inbox, &l.ones[0]
	masks := make([]int64, many)
	for i := range masks {
		masks[i] = int64(l.below(linkWords))
	}
	l.jointRow("xor-x256", 200, func() {
		for i := range masks {
			w.Accumulate(mpi.Val(&masks[i]), peer, l.below(linkWords), mpi.Bxor)
		}
		w.FlushAll()
	})
	l.jointRow("add-x256", 200, func() {
		for range many {
			w.Accumulate(mpi.Val(one), peer, matrixAt+l.below(matrixSide*matrixSide), mpi.Sum)
		}
		w.FlushAll()
	})
	l.jointRow("get64-x256", 200, func() {
		for i := range many {
			w.Get(mpi.Buf(inbox[i*line:][:line]), peer, l.below(linkWords-line))
		}
		w.FlushLocal(peer)
		l.note(inbox[many*line-1])
	})
}

// dependent waits for each operation before it issues the next.
func (l *workload) dependent() {
	w, peer := l.w, l.peer
	var link, step int64
	l.jointRow("chase", 20000, func() {
		step++ // keeps the walk out of short cycles
		w.Get(mpi.Val(&link), peer, int(link+step)%linkWords)
		w.Flush(peer)
		l.note(link)
	})
	var empty, taken, found int64 = 0, 1, 0
	l.jointRow("insert", 20000, func() {
		step++ // an odd multiplier visits every slot before it repeats one
		w.CompareAndSwap(mpi.Val(&taken), mpi.Val(&empty), mpi.Val(&found), peer, slotsAt+int(step*0x9e377%slotWords))
		w.Flush(peer)
		l.note(found)
	})
	var one, count int32 = 1, 0
	l.jointRow("count32", 20000, func() {
		w.FetchAndOp(mpi.Val(&one), mpi.Val(&count), peer, countersAt+l.below(counterWords), mpi.Sum)
		w.Flush(peer)
		l.note(int64(count))
	})
}

// blocks moves pages, tiles, listed elements and whole arrays.
func (l *workload) blocks() {
	const page, listed = 512, 4096
	w, peer, inbox := l.w, l.peer, l.inbox
	requests := make([]req.Request, 16)
	l.jointRow("rget4K-x16", 500, func() {
		for i := range requests {
			requests[i], _ = w.Rget(mpi.Buf(inbox[i*page:][:page]), peer, l.below(linkWords-page))
		}
		req.Waitall(requests)
		l.note(inbox[len(requests)*page-1])
	})

	tile := make([]float64, tileSide*tileSide)
	strided := win.As(1, mpi.Must(mpi.Float64.Vector(tileSide, tileSide, matrixSide)))
	corner := func() int {
		top := l.below(matrixSide - tileSide)
		return matrixAt + top*matrixSide + l.below(matrixSide-tileSide)
	}
	l.jointRow("tile-acc", 500, func() {
		w.Accumulate(mpi.Buf(l.ones[:len(tile)]), peer, corner(), mpi.Sum, strided)
		w.Flush(peer)
	})
	l.jointRow("tile-get", 500, func() {
		w.Get(mpi.Buf(tile), peer, corner(), strided)
		w.Flush(peer)
		l.note(int64(tile[len(tile)-1]))
	})

	list := make([]int, listed)
	for i := range list {
		list[i] = i*(linkWords/listed) + l.below(linkWords/listed)
	}
	indexed := win.As(1, mpi.Must(mpi.Int64.IndexedBlock(1, list)))
	l.jointRow("get-indexed", 50, func() {
		w.Get(mpi.Buf(inbox[:listed]), peer, 0, indexed)
		w.Flush(peer)
		l.note(inbox[listed-1])
	})

	l.jointRow("get16M", 4, func() { w.Get(mpi.Buf(inbox), peer, 0); w.Flush(peer); l.note(inbox[bulkWords-1]) })
	l.jointRow("put16M", 4, func() { w.Put(mpi.Buf(l.ones), peer, matrixAt); w.Flush(peer) })
}

// busyTarget has rank 0 reach rank 1 while that computes and makes no call.
func (l *workload) busyTarget() {
	w := l.w
	var one, found int64 = 1, 0
	row := func(name string, body func()) {
		passes := l.passes(200)
		l.timeBatches(name, passes, func() time.Duration {
			if !l.first {
				compute(10 * time.Millisecond)
				return 0
			}
			compute(time.Millisecond) // until rank 1 is surely out of the barrier
			return timed(passes, func() { body(); w.Flush(1); l.note(found) })
		})
	}
	row("busy-get", func() { w.Get(mpi.Val(&found), 1, l.below(linkWords)) })
	row("busy-fop", func() { w.FetchAndOp(mpi.Val(&one), mpi.Val(&found), 1, slotsAt, mpi.Sum) })
}

func compute(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
	}
}

// epochs opens and closes an epoch, or a whole window, in each pass.
func (l *workload) epochs() {
	const edge, face = 256, 8192
	w, peer := l.w, l.peer
	var turns int64
	l.jointRow("lock-turns", 5000, func() {
		w.Lock(0, epoch.Exclusive)
		w.Get(mpi.Val(&turns), 0, slotsAt)
		w.Flush(0)
		turns++
		w.Put(mpi.Val(&turns), 0, slotsAt)
		w.Unlock(0)
	})

	neighbor := mpi.Must(w.Group().Incl(peer))
	l.jointRow("halo-pscw", 5000, func() {
		w.Post(neighbor)
		w.Start(neighbor)
		w.Put(mpi.Buf(l.ones[:edge]), peer, matrixAt)
		w.Put(mpi.Buf(l.ones[:edge]), peer, matrixAt+matrixSide)
		w.Complete()
		w.Wait()
		l.note(l.part[matrixAt+edge-1])
	})

	half := 0
	w.Fence()
	l.jointRow("halo-fence", 2000, func() {
		half ^= 1
		w.Put(mpi.Buf(l.ones[:face]), peer, matrixAt+half*face)
		w.Fence()
	})
	w.Fence(epoch.NoSucceed)

	one := int64(1)
	l.jointRow("window-cycle", 100, func() {
		brief, part := openOver(l.rank, l.inbox, face)
		brief.Fence()
		brief.Put(mpi.Val(&one), peer, 0)
		brief.Fence()
		l.note(part[0])
		brief.Free()
	})
}
