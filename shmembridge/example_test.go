package shmembridge_test

import (
	"fmt"

	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func ExamplePutSignal() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		p := mpi.Must(shmem.Open(world))
		inbox := mpi.Must(shmem.Malloc[float32](p, 3))
		signal := &mpi.Must(shmem.Malloc[int32](p, 1))[0]
		if p.MyPE() == 0 {
			return shmem.PutSignal(p, inbox, []float32{1, 2, 3}, signal, 1, shmem.SignalSet, 1)
		}
		_, err := shmem.SignalWaitUntil(p, signal, shmem.CmpEQ, 1)
		fmt.Println(inbox)
		return err
	})
	fmt.Println(err)
	// Output:
	// [1 2 3]
	// <nil>
}
