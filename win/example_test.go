package win_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// Every rank puts its square into rank 0's slice. A program would call mpi.Main in place of mpi.Run.
func Example() {
	err := mpi.Run(4, func(world *mpi.Comm) error {
		squares := make([]int64, world.Size())
		w, err := win.Create(mpi.Buf(squares), 8, nil, world)
		if err != nil {
			return err
		}
		square := int64(world.Rank() * world.Rank())
		if err := errors.Join(w.Fence(), w.Put(mpi.Val(&square), 0, world.Rank()), w.Fence()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(squares)
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 4 9]
}

// The ranks share out ten tasks with a counter on rank 0.
func ExampleFetchOp() {
	err := mpi.Run(3, func(world *mpi.Comm) error {
		w, _, err := win.AllocateOf[int64](1, nil, world)
		if err != nil {
			return err
		}
		if err := w.LockAll(); err != nil {
			return err
		}
		for task := int64(0); task < 10; {
			if task, err = win.FetchOp[int64](w, 1, 0, 0, mpi.Sum); err != nil {
				return err
			}
			if task == 9 {
				fmt.Println("one rank has drawn the last task")
			}
		}
		return errors.Join(w.UnlockAll(), w.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: one rank has drawn the last task
}

// Three contiguous values land in a column of the target's 3 x 3 matrix.
func ExampleAs() {
	column := mpi.Must(mpi.Float64.Vector(3, 1, 3))
	err := mpi.Run(3, func(world *mpi.Comm) error {
		w, matrix, err := win.AllocateOf[float64](9, nil, world)
		if err != nil {
			return err
		}
		x := float64(world.Rank() + 1)
		values := mpi.Buf([]float64{x, 10 * x, 100 * x})
		if err := errors.Join(w.Fence(), w.Put(values, 0, world.Rank(), win.As(1, column)), w.Fence()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(matrix[:3], matrix[3:6], matrix[6:])
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 2 3] [10 20 30] [100 200 300]
}

// Ranks of one host load and store in one block.
func ExampleAllocateSharedOf() {
	err := mpi.Run(3, func(world *mpi.Comm) error {
		w, mine, err := win.AllocateSharedOf[int32](2, nil, world)
		if err != nil {
			return err
		}
		mine[0], mine[1] = int32(world.Rank()), -int32(world.Rank())
		block, err := w.SharedBlock()
		if err := errors.Join(err, w.Fence()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(mpi.View[int32](block))
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 0 1 -1 2 -2]
}

// Rank 0 attaches memory and tells its address, which is the displacement.
func ExampleCreateDynamic() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		w, err := win.CreateDynamic(nil, world)
		if err != nil {
			return err
		}
		text := make([]byte, 5)
		if world.Rank() == 0 {
			copy(text, "hello")
			if err := w.Attach(mpi.Buf(text)); err != nil {
				return err
			}
		}
		address, err := mpi.BcastValue(world, mpi.Address(mpi.Buf(text)), 0)
		if err != nil {
			return err
		}
		if world.Rank() == 1 {
			if err := errors.Join(w.Lock(0, epoch.Shared), w.Get(mpi.Buf(text), 0, address), w.Unlock(0)); err != nil {
				return err
			}
			fmt.Println(string(text))
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello
}

// A bad call says what was wrong, and leaves the window usable.
func Example_errors() {
	err := mpi.Run(1, func(world *mpi.Comm) error {
		w, _, err := win.AllocateOf[int32](2, nil, world)
		if err != nil {
			return err
		}
		if err := w.LockAll(); err != nil {
			return err
		}
		if err := w.Put(mpi.Buf([]int32{1, 2}), 0, 1); errors.Is(err, mpi.ErrRMARange) {
			fmt.Println(err)
		}
		return errors.Join(w.UnlockAll(), w.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: win.Put: rank 0: bytes 4..12 are outside rank 0's window of 8 bytes (disp 1, unit 4) [MPI_ERR_RMA_RANGE]
}
