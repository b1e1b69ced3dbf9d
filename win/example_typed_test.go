package win_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

// Every rank adds to a histogram on rank 0. The compiler would refuse any slice but one of float64.
func ExampleOf() {
	err := mpi.Run(3, func(world *mpi.Comm) error {
		w, err := win.New[float64](2, nil, world)
		if err != nil {
			return err
		}
		mine := []float64{0.5, float64(world.Rank())}
		if err := errors.Join(w.Fence(), w.Accumulate(mine, 0, 0, mpi.Sum), w.Fence()); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(w.Local())
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1.5 3]
}

// Parts may differ in length. Here only rank 1 has one, and rank 0 writes its last element and then reads it all.
func ExampleNew() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		w, err := win.New[int32](3*world.Rank(), nil, world)
		if err != nil {
			return err
		}
		if world.Rank() == 0 {
			all := make([]int32, w.Len(1))
			err := errors.Join(w.Lock(1, epoch.Exclusive), w.Put([]int32{7}, 1, len(all)-1), w.Flush(1), w.Get(all, 1, 0), w.Unlock(1))
			fmt.Println(all, err)
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 0 7] <nil>
}

// Ranks of one host read each other's parts as slices.
func ExampleNewShared() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		w, err := win.NewShared[int](1, nil, world)
		if err != nil {
			return err
		}
		w.Local()[0] = 10 + world.Rank()
		if err := w.Fence(); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(w.Shared(1))
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [11] <nil>
}

// The slice is the window. Rank 1 takes rank 0's stock, and leaves zeros in its place.
func ExampleOver() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		stock, taken := []int64{4, 5}, make([]int64, 2)
		w, err := win.Over(stock, nil, world)
		if err != nil {
			return err
		}
		if world.Rank() == 1 {
			err := errors.Join(w.Lock(0, epoch.Shared), w.GetAccumulate([]int64{0, 0}, taken, 0, 0, mpi.Replace), w.Unlock(0))
			fmt.Println(taken, err)
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 5] <nil>
}

// Each operation has a form with a request.
func ExampleOf_requests() {
	err := mpi.Run(1, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		w := mpi.Must(win.Over([]int{1, 2, 3, 4}, nil, world))
		got, old := make([]int, 1), make([]int, 1)
		if err := w.LockAll(); err != nil {
			return err
		}
		err := errors.Join(req.Waitall([]req.Request{
			mpi.Must(w.Rput([]int{10}, 0, 0)),
			mpi.Must(w.Rget(got, 0, 1)),
			mpi.Must(w.Raccumulate([]int{10}, 0, 2, mpi.Prod)),
			mpi.Must(w.RgetAccumulate([]int{40}, old, 0, 3, mpi.Max)),
		}), w.UnlockAll())
		fmt.Println(got, old, w.Local())
		return errors.Join(err, w.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2] [4] [10 2 30 40]
}

// The atomics by value are complete on return.
func ExampleOf_atomics() {
	err := mpi.Run(1, func(world *mpi.Comm) error {
		w := mpi.Must(win.New[uint16](1, nil, world))
		if err := errors.Join(w.LockAll(), w.Store(5, 0, 0)); err != nil {
			return err
		}
		fmt.Println(w.FetchOp(2, 0, 0, mpi.Sum))
		fmt.Println(w.CompareSwap(7, 9, 0, 0))
		fmt.Println(w.Load(0, 0))
		return errors.Join(w.UnlockAll(), w.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 5 <nil>
	// 7 <nil>
	// 9 <nil>
}

// The ranks share out ten tasks.
func ExampleCounter() {
	err := mpi.Run(3, func(world *mpi.Comm) error {
		tasks, err := win.NewCounter(world)
		if err != nil {
			return err
		}
		for {
			task, err := tasks.Add(1)
			if err != nil || task >= 10 {
				return errors.Join(err, tasks.Free())
			}
			if task == 9 {
				fmt.Println("one rank has drawn the last task")
			}
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: one rank has drawn the last task
}

// One rank prints at a time, so no line is torn.
func ExampleMutex() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		m, err := win.NewMutex(world)
		if err != nil {
			return err
		}
		if err := m.Lock(); err != nil {
			return err
		}
		fmt.Print("a second try gives ")
		fmt.Println(m.TryLock())
		return errors.Join(m.Unlock(), m.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// a second try gives false <nil>
	// a second try gives false <nil>
}
