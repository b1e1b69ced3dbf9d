package main

import (
	"fmt"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

var flavors = []string{"allocate", "create", "dynamic"}

// open returns a window and the displacement at which rank 1's memory starts.
func (r *rank) open(bytes int) (w *win.Win, at int) {
	var mem []byte
	switch r.flavor {
	case "allocate":
		w = mpi.Must(win.Allocate(bytes, 1, nil, r.world))
		mem = w.Memory()
	case "create":
		mem = make([]byte, bytes)
		w = mpi.Must(win.Create(mpi.Buf(mem), 1, nil, r.world))
	case "dynamic":
		mem = mpi.Must(mpi.AllocMem[byte](r.world, bytes))
		w = mpi.Must(win.CreateDynamic(nil, r.world))
		w.Attach(mpi.Buf(mem))
		at = mpi.Must(mpi.BcastValue(r.world, mpi.Address(mpi.Buf(mem)), 1))
	}
	clear(mem) // touches the pages, as the C side does
	return w, at
}

// openOf returns an allocated or created window of n 8-byte elements, and this rank's part, which is zeroed.
func openOf[T int64 | uint64 | float64](r *rank, n int) (*win.Win, []T) {
	var own []T
	if r.flavor != "allocate" {
		own = make([]T, n)
	}
	w, part := openOver(r, own, n)
	clear(part) // touches the pages, as the C side does
	return w, part
}

// openOver leaves the memory untouched. A created window is the start of own.
func openOver[T int64 | uint64 | float64](r *rank, own []T, n int) (*win.Win, []T) {
	if r.flavor != "allocate" {
		return mpi.Must(win.Create(mpi.Buf(own[:n]), 8, nil, r.world)), own[:n]
	}
	w, part, _ := win.AllocateOf[T](n, nil, r.world)
	return w, part
}

// window times each kind of operation from rank 0 on rank 1, to its completion there.
func window(r *rank) {
	const columnLen, stride, accLen = 1024, 16, 8192
	w, at := r.open(mebibyte)
	origin := r.first
	local := ones(mebibyte)
	var one, zero, old int64 = 1, 0, 0
	column := mpi.Must(mpi.Float64.Vector(columnLen, 1, stride))
	fop := func() { w.FetchAndOp(mpi.Val(&one), mpi.Val(&old), 1, at, mpi.Sum); w.Flush(1) }

	w.LockAll()
	r.row("put8", origin, 20000, func() { w.Put(mpi.Val(&one), 1, at); w.Flush(1) })
	r.row("get8", origin, 20000, func() { w.Get(mpi.Val(&old), 1, at); w.Flush(1) })
	r.row("rput8", origin, 20000, func() {
		request, _ := w.Rput(mpi.Val(&one), 1, at)
		request.Wait()
		w.Flush(1)
	})
	r.row("put8x64", origin, 500, func() {
		for k := range 64 {
			w.Put(mpi.Val(&one), 1, at+8*k)
		}
		w.Flush(1)
	})
	r.row("fop", origin, 20000, fop)
	r.row("cas", origin, 20000, func() {
		w.CompareAndSwap(mpi.Val(&one), mpi.Val(&zero), mpi.Val(&old), 1, at)
		w.Flush(1)
	})
	r.row("fop-contended", true, 20000, fop)
	r.row("put1M", origin, 100, func() { w.Put(mpi.Buf(local), 1, at); w.Flush(1) })
	r.row("get1M", origin, 100, func() { w.Get(mpi.Buf(local), 1, at); w.Flush(1) })
	r.row("putcolumn", origin, 100, func() { w.Put(mpi.Buf(local[:columnLen]), 1, at, win.As(1, column)); w.Flush(1) })
	r.row("acc64K", origin, 200, func() { w.Accumulate(mpi.Buf(local[:accLen]), 1, at, mpi.Sum); w.Flush(1) })
	w.UnlockAll()

	r.row("lock-put8-unlock", origin, 10000, func() {
		w.Lock(1, epoch.Exclusive)
		w.Put(mpi.Val(&one), 1, at)
		w.Unlock(1)
	})
	w.Fence()
	r.row("fence-put8", true, 10000, func() {
		if origin {
			w.Put(mpi.Val(&one), 1, at)
		}
		w.Fence()
	})
	w.Fence(epoch.NoSucceed)
	r.row("barrier", true, 10000, func() { r.world.Barrier() })

	spare := ones(mebibyte)
	r.row("copy1M", origin, 20*r.scale, func() { copy(spare, local) })
	w.Free()
}

// sweep times a put and a get of each size. For latency each is flushed. For
// bandwidth up to 64, on adjacent memory, share a flush; the row is the time of one.
func sweep(r *rank) {
	const largest = 16 * mebibyte
	w, at := r.open(largest)
	local := make([]byte, largest)
	for i := range local {
		local[i] = 1
	}

	w.LockAll()
	for _, op := range []string{"put", "get"} {
		transfer := w.Put
		if op == "get" {
			transfer = w.Get
		}
		for size := 8; size <= largest; size *= 2 {
			count := min(max(4*mebibyte/size, 1), 1024)
			r.row(fmt.Sprintf("%s/%s/latency/%d", r.flavor, op, size), r.first, count, func() {
				transfer(mpi.Buf(local[:size]), 1, at)
				w.Flush(1)
			})
			depth, offset := min(largest/size, 64), 0
			r.row(fmt.Sprintf("%s/%s/bandwidth/%d", r.flavor, op, size), r.first, max(count, depth), func() {
				transfer(mpi.Buf(local[offset:offset+size]), 1, at+offset)
				if offset += size; offset == depth*size {
					offset = 0
					w.Flush(1)
				}
			})
		}
	}
	w.UnlockAll()
	w.Free()
}
