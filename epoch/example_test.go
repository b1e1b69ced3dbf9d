package epoch_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// An exclusive lock makes a read, a change and a write one step.
func ExampleLockType() {
	err := mpi.Run(4, func(world *mpi.Comm) error {
		value := int64(1)
		w, err := win.Create(mpi.Val(&value), 8, nil, world)
		if err != nil {
			return err
		}
		var x int64
		if err := errors.Join(w.Lock(0, epoch.Exclusive), w.Get(mpi.Val(&x), 0, 0), w.Flush(0)); err != nil {
			return err
		}
		x = 2*x + 1
		if err := errors.Join(w.Put(mpi.Val(&x), 0, 0), w.Unlock(0), w.Free()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(value)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 31
}

// The first fence has nothing to complete, and no operation follows the last.
func ExampleAssert() {
	err := mpi.Run(4, func(world *mpi.Comm) error {
		w, sum, err := win.AllocateOf[int](1, nil, world)
		if err != nil {
			return err
		}
		rank := world.Rank()
		if err := errors.Join(
			w.Fence(epoch.NoPrecede),
			w.Accumulate(mpi.Val(&rank), 0, 0, mpi.Sum),
			w.Fence(epoch.NoStore|epoch.NoSucceed),
		); err != nil {
			return err
		}
		if rank == 0 {
			fmt.Println(sum[0])
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 6
}
