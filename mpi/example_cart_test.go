package mpi_test

import (
	"errors"
	"fmt"

	"github.com/oriel-rma/oriel/mpi"
)

func ExampleDims() {
	fmt.Println(mpi.Must(mpi.Dims(24, []int{0, 0, 0})))
	fmt.Println(mpi.Must(mpi.Dims(24, []int{0, 2, 0})))
	// Output:
	// [4 3 2]
	// [4 2 3]
}

func ExampleComm_Cart() {
	_ = mpi.Run(5, func(world *mpi.Comm) error {
		grid, err := world.Cart([]int{2, 2}, nil)
		if grid == nil {
			fmt.Println("rank", world.Rank(), "is beyond the grid")
			return err
		}
		return grid.Free()
	})
	// Output: rank 4 is beyond the grid
}

func ExampleCart_Dims() {
	_ = mpi.Run(6, func(world *mpi.Comm) error {
		grid := mpi.Must(world.Cart(mpi.Must(mpi.Dims(world.Size(), []int{0, 0})), nil))
		if grid.Rank() == 0 {
			fmt.Println(grid.Dims())
		}
		return grid.Free()
	})
	// Output: [3 2]
}

func ExampleCart_Coords() {
	_ = mpi.Run(4, func(world *mpi.Comm) error {
		grid := mpi.Must(world.Cart([]int{2, 2}, nil))
		fmt.Println(grid.Rank(), mpi.Must(grid.Coords(grid.Rank())))
		return grid.Free()
	})
	// Unordered output:
	// 0 [0 0]
	// 1 [0 1]
	// 2 [1 0]
	// 3 [1 1]
}

func ExampleCart_RankAt() {
	_ = mpi.Run(6, func(world *mpi.Comm) error {
		torus := mpi.Must(world.Cart([]int{2, 3}, []bool{true, true}))
		if torus.Rank() == 0 {
			fmt.Println(mpi.Must(torus.RankAt(1, 0)), mpi.Must(torus.RankAt(-1, -1)))
		}
		return torus.Free()
	})
	// Output: 3 5
}

func ExampleCart_Shift() {
	_ = mpi.Run(3, func(world *mpi.Comm) error {
		line := mpi.Must(world.Cart([]int{3}, []bool{false}))
		source, dest, _ := line.Shift(0, 1)
		mine, got := 10*line.Rank(), -1
		_, err := line.Sendrecv(mpi.Val(&mine), dest, 0, mpi.Val(&got), source, 0)
		fmt.Println("rank", line.Rank(), "got", got)
		return errors.Join(err, line.Free())
	})
	// Unordered output:
	// rank 0 got -1
	// rank 1 got 0
	// rank 2 got 10
}

func ExampleCart_Sub() {
	_ = mpi.Run(6, func(world *mpi.Comm) error {
		grid := mpi.Must(world.Cart([]int{2, 3}, nil))
		row := mpi.Must(grid.Sub([]bool{false, true}))
		members, err := mpi.AllgatherValue(row.Comm, world.Rank())
		if row.Rank() == 0 {
			fmt.Println(members)
		}
		return errors.Join(err, row.Free(), grid.Free())
	})
	// Unordered output:
	// [0 1 2]
	// [3 4 5]
}

func ExampleCart_Neighbors() {
	_ = mpi.Run(6, func(world *mpi.Comm) error {
		grid := mpi.Must(world.Cart([]int{2, 3}, nil))
		if grid.Rank() == 1 {
			fmt.Println(mpi.Must(grid.Neighbors().TranslateRanks([]int{0, 1, 2}, world.Group())))
		}
		return grid.Free()
	})
	// Output: [0 2 4]
}

func ExampleGroup_Equal() {
	_ = mpi.Run(2, func(world *mpi.Comm) error {
		if all := world.Group(); world.Rank() == 0 {
			fmt.Println(all.Equal(mpi.Must(all.Incl(0, 1))), all.Equal(mpi.Must(all.Incl(1, 0))))
		}
		return nil
	})
	// Output: true false
}
