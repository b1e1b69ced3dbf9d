package win_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// Three goroutines of each rank double a number on rank 0. Each would give up after a minute.
func ExampleWin_WithLock() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		w, err := win.Over([]int{1}, nil, world)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		var workers sync.WaitGroup
		errs := make([]error, 3)
		for i := range errs {
			workers.Go(func() {
				errs[i] = w.WithLock(ctx, 0, epoch.Exclusive, func() error {
					n, err := w.Load(0, 0)
					return errors.Join(err, w.Put([]int{2 * n}, 0, 0))
				})
			})
		}
		workers.Wait()
		if errs = append(errs, w.Fence()); world.Rank() == 0 {
			fmt.Println(w.Local())
		}
		return errors.Join(append(errs, w.Free())...)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [64]
}

// A get has a deadline, which a plain Flush could not give it.
func ExampleWin_Rflush() {
	err := mpi.Run(1, func(world *mpi.Comm) error {
		w, got := mpi.Must(win.Over([]int{42}, nil, world)), make([]int, 1)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := errors.Join(w.LockAll(), w.Get(got, 0, 0)); err != nil {
			return err
		}
		flush, err := w.Rflush(0) // RflushAll would cover every target
		if err := errors.Join(err, flush.WaitContext(ctx)); err != nil {
			return err
		}
		fmt.Println(got)
		return errors.Join(w.UnlockAll(), w.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [42]
}

// Rank 0 starts to complete its puts to every rank, and can compute meanwhile.
func ExampleWin_RflushAll() {
	err := mpi.Run(3, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		w := mpi.Must(win.New[int](1, nil, world))
		if world.Rank() == 0 {
			err := errors.Join(w.LockAll(), w.Put([]int{1}, 1, 0), w.Put([]int{2}, 2, 0))
			flush := mpi.Must(w.RflushAll())
			fmt.Println("computing")
			fmt.Println(errors.Join(err, flush.Wait(), w.UnlockAll()))
		}
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// computing
	// <nil>
}

// Rank 0 sleeps until the other three have counted themselves.
func ExampleAwait() {
	err := mpi.Run(4, func(world *mpi.Comm) error {
		w, _, err := win.AllocateOf[int32](1, nil, world)
		if err != nil {
			return err
		}
		if one := int32(1); world.Rank() == 0 {
			fmt.Println(win.Await(context.Background(), w, 0, func(n int32) bool { return n == 3 }))
		} else {
			err = errors.Join(w.Lock(0, epoch.Shared), w.Accumulate(mpi.Val(&one), 0, 0, mpi.Sum), w.Unlock(0))
		}
		return errors.Join(err, w.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 3 <nil>
}

// Nobody writes the element, so the wait ends with its context.
func ExampleOf_Await() {
	err := mpi.Run(1, func(world *mpi.Comm) error {
		w := mpi.Must(win.New[bool](1, nil, world))
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		defer cancel()
		fmt.Println(w.Await(ctx, 0, func(set bool) bool { return set }))
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: false context deadline exceeded
}

// A library has one call return its error, whatever handler its caller has chosen.
func ExampleWin_Errhandler() {
	err := mpi.Run(1, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		w := mpi.Must(win.New[int](1, nil, world))
		w.SetName("table")
		theirs := w.Errhandler()
		w.SetErrhandler(mpi.ErrorsReturn)
		fmt.Println(w.Unlock(0))
		w.SetErrhandler(theirs)
		return w.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: win.Unlock: rank 0: window "table": rank 0 is not locked; call Lock first [MPI_ERR_RMA_SYNC]
}
