package main

import "github.com/oriel-rma/oriel/mpi"

// A block is one rank's cells. Its array is padded with a halo of one cell on every side.
type block struct{ start, size, padded [3]int }

func blockOf(grid *mpi.Cart, rank int) (b block) {
	coords, _ := grid.Coords(rank)
	for axis, n := range grid.Dims() {
		b.start[axis] = coords[axis] * side / n
		b.size[axis] = (coords[axis]+1)*side/n - b.start[axis]
		b.padded[axis] = b.size[axis] + 2
	}
	return b
}

func (b block) len() int { return b.padded[0] * b.padded[1] * b.padded[2] }

// each visits every cell, with its index in the array and its place in the cube.
func (b block) each(visit func(i, x, y, z int)) {
	for x := range b.size[0] {
		for y := range b.size[1] {
			for z := range b.size[2] {
				visit(((x+1)*b.padded[1]+y+1)*b.padded[2]+z+1, b.start[0]+x, b.start[1]+y, b.start[2]+z)
			}
		}
	}
}

func box(whole, size, start [3]int) mpi.Datatype {
	return mpi.Must(mpi.Float64.Subarray(whole[:], size[:], start[:], mpi.OrderC))
}

func (b block) inArray() mpi.Datatype { return box(b.padded, b.size, [3]int{1, 1, 1}) }
func (b block) inCube() mpi.Datatype  { return box([3]int{side, side, side}, b.size, b.start) }

// layer is the cells of the array at one index along an axis.
func (b block) layer(axis, index int) mpi.Datatype {
	size, start := b.size, [3]int{1, 1, 1}
	size[axis], start[axis] = 1, index
	return box(b.padded, size, start)
}

// A face goes from this rank's outermost cells to a neighbour's halo.
type face struct {
	rank     int
	from, to mpi.Datatype
}

func facesOf(grid *mpi.Cart) (faces []face) {
	mine := blockOf(grid, grid.Rank())
	for axis := range 3 {
		below, above, _ := grid.Shift(axis, 1)
		lower, upper := blockOf(grid, below), blockOf(grid, above)
		faces = append(faces,
			face{below, mine.layer(axis, 1), lower.layer(axis, lower.size[axis]+1)},
			face{above, mine.layer(axis, mine.size[axis]), upper.layer(axis, 0)})
	}
	return faces
}
