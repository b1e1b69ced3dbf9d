package main

import (
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// The matrices of multiply, in the order in which a rank's part holds its rows of each.
const (
	matrixA = iota
	matrixB
	matrixC
)

// multiply computes C = AB for square matrices whose rows are dealt to the ranks in blocks. For each
// product of two tiles a rank gets both, multiplies them, and accumulates the result into C's tile.
// It multiplies while the last result and the next operands travel. The ranks must be 1, 2, 4 or 8.
func multiply(r *rank) {
	me, ranks := r.world.Rank(), r.world.Size()
	tiles := 1 << min(r.scaledBits(7, 3), 4) // along a side; it is short, so only a scale above 8 shrinks it
	n := tiles * tileSide
	rows := n / ranks
	w, part := openOf[float64](r, 3*rows*n)
	for i := range rows * n {
		part[matrixA*rows*n+i] = entry(matrixA, me*rows+i/n, i%n)
		part[matrixB*rows*n+i] = entry(matrixB, me*rows+i/n, i%n)
	}
	home := func(matrix, i, j int) (rank, disp int) {
		return i * tileSide / rows, (matrix*rows+i*tileSide%rows)*n + j*tileSide
	}

	strided := win.As(1, mpi.Must(mpi.Float64.Vector(tileSide, tileSide, n)))
	var a, b, c [2]tile // one of each is in use while the other travels
	place := func(step int) (i, j, k int) {
		task := step*ranks + me
		return task / tiles / tiles, task / tiles % tiles, task % tiles
	}
	fetch := func(step int) {
		i, j, k := place(step)
		rank, disp := home(matrixA, i, k)
		w.Get(mpi.Buf(a[step%2][:]), rank, disp, strided)
		rank, disp = home(matrixB, k, j)
		w.Get(mpi.Buf(b[step%2][:]), rank, disp, strided)
	}
	deliver := func(step int) {
		i, j, _ := place(step)
		rank, disp := home(matrixC, i, j)
		w.Accumulate(mpi.Buf(c[step%2][:]), rank, disp, mpi.Sum, strided)
	}

	steps := tiles * tiles * tiles / ranks
	w.LockAll()
	r.program("multiply", func(watch *stopwatch) {
		watch.communicate(func() { fetch(0) })
		for step := range steps {
			watch.communicate(func() {
				w.FlushLocalAll()
				if step > 0 {
					deliver(step - 1)
				}
				if step+1 < steps {
					fetch(step + 1)
				}
			})
			c[step%2].setProduct(&a[step%2], &b[step%2])
		}
		watch.communicate(func() { deliver(steps - 1); w.FlushAll() })
	})
	w.Sync()
	r.verify("multiply", wrongRows(part[matrixC*rows*n:], me*rows, n))
	w.UnlockAll()
	w.Free()
}

// entry is a small whole number, so that sums are exact in any order.
func entry(matrix, i, j int) float64 { return float64(mix(uint64(matrix<<40|i<<20|j))%8 + 1) }

type tile [tileSide * tileSide]float64

// setProduct takes four rows of b at a time, to load and store c less often.
func (c *tile) setProduct(a, b *tile) {
	row := func(t *tile, i int) *[tileSide]float64 { return (*[tileSide]float64)(t[i*tileSide:]) }
	clear(c[:])
	for i := range tileSide {
		sum, x := row(c, i), row(a, i)
		for k := 0; k < tileSide; k += 4 {
			x0, x1, x2, x3 := x[k], x[k+1], x[k+2], x[k+3]
			y0, y1, y2, y3 := row(b, k), row(b, k+1), row(b, k+2), row(b, k+3)
			for j := range tileSide {
				sum[j] += x0*y0[j] + x1*y1[j] + x2*y2[j] + x3*y3[j]
			}
		}
	}
}

// wrongRows is Freivalds' check of the rows of C from top on: Cv must equal A(Bv) for a random v.
func wrongRows(c []float64, top, n int) (wrong int) {
	v, bv := make([]float64, n), make([]float64, n)
	for j := range v {
		v[j] = float64(mix(uint64(j))%1024 + 1)
	}
	for k := range n {
		for j := range n {
			bv[k] += entry(matrixB, k, j) * v[j]
		}
	}
	for i := range len(c) / n {
		var difference float64
		for j := range n {
			difference += c[i*n+j]*v[j] - entry(matrixA, top+i, j)*bv[j]
		}
		if difference != 0 {
			wrong++
		}
	}
	return wrong
}
