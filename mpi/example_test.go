package mpi_test

import (
	"errors"
	"fmt"

	"github.com/oriel-rma/oriel/mpi"
)

func ExampleRun() {
	err := mpi.Run(4, func(world *mpi.Comm) error {
		sum, err := mpi.AllreduceValue(world, world.Rank(), mpi.Sum)
		if world.Rank() == 0 {
			fmt.Println("the ranks add up to", sum)
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// the ranks add up to 6
	// <nil>
}

func ExampleComm_Sendrecv() {
	_ = mpi.Run(3, func(world *mpi.Comm) error {
		rank, got := world.Rank(), 0
		square := rank * rank
		status, err := world.Sendrecv(mpi.Val(&square), (rank+1)%3, 0, mpi.Val(&got), mpi.AnySource, 0)
		fmt.Println("rank", rank, "got", got, "from rank", status.Source)
		return err
	})
	// Unordered output:
	// rank 0 got 4 from rank 2
	// rank 1 got 0 from rank 0
	// rank 2 got 1 from rank 1
}

func ExampleComm_Allreduce() {
	_ = mpi.Run(3, func(world *mpi.Comm) error {
		peaks := []float64{float64(world.Rank()), 1.5}
		err := world.Allreduce(mpi.InPlace(), mpi.Buf(peaks), mpi.Max)
		if world.Rank() == 0 {
			fmt.Println(peaks)
		}
		return err
	})
	// Output: [2 1.5]
}

func ExampleComm_Split() {
	_ = mpi.Run(5, func(world *mpi.Comm) error {
		half, err := world.Split(world.Rank()%2, 0)
		if err != nil {
			return err
		}
		members, err := mpi.AllgatherValue(half, world.Rank())
		if half.Rank() == 0 {
			fmt.Println(members)
		}
		return errors.Join(err, half.Free())
	})
	// Unordered output:
	// [0 2 4]
	// [1 3]
}

func ExampleBcastValue() {
	_ = mpi.Run(2, func(world *mpi.Comm) error {
		var settings map[string]int
		if world.Rank() == 0 {
			settings = map[string]int{"steps": 100}
		}
		settings, err := mpi.BcastValue(world, settings, 0)
		if world.Rank() == 1 {
			fmt.Println(settings)
		}
		return err
	})
	// Output: map[steps:100]
}

func ExampleNewOp() {
	type number struct{ Value, Scale int }
	appendDigits := mpi.NewOp(func(in, inout []number) {
		for i, left := range in {
			inout[i] = number{left.Value*inout[i].Scale + inout[i].Value, left.Scale * inout[i].Scale}
		}
	}, false)
	_ = mpi.Run(5, func(world *mpi.Comm) error {
		all, err := mpi.AllreduceValue(world, number{world.Rank() + 1, 10}, appendDigits)
		if world.Rank() == 0 {
			fmt.Println(all.Value)
		}
		return err
	})
	// Output: 12345
}

func ExampleClass() {
	_ = mpi.Run(1, func(world *mpi.Comm) error {
		err := world.Send(mpi.Buffer{}, 3, 0)
		fmt.Println(errors.Is(err, mpi.ErrRank))
		fmt.Println(err)
		return nil
	})
	// Output:
	// true
	// mpi.Send: rank 0: the destination is 3; it must be in 0..0, or ProcNull [MPI_ERR_RANK]
}
