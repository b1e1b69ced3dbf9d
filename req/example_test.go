package req_test

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

// Rank 0 starts a get from every rank, and then waits for them together.
func ExampleWaitall() {
	err := mpi.Run(3, func(world *mpi.Comm) error {
		mine := 10 * world.Rank()
		w, err := win.Create(mpi.Val(&mine), 1, nil, world)
		if err != nil {
			return err
		}
		if world.Rank() != 0 {
			return w.Free()
		}
		if err := w.LockAll(); err != nil {
			return err
		}
		values, requests := make([]int, world.Size()), make([]req.Request, world.Size())
		for rank := range requests {
			if requests[rank], err = w.Rget(mpi.Val(&values[rank]), rank, 0); err != nil {
				return err
			}
		}
		if err := req.Waitall(requests); err != nil {
			return err
		}
		fmt.Println(values)
		return errors.Join(w.UnlockAll(), w.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 10 20]
}

// Done lets a request take part in a select.
func ExampleRequest_Done() {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		if world.Rank() == 1 {
			return world.Send(mpi.Buf([]byte("hello")), 0, 7)
		}
		text := make([]byte, 80)
		request, err := world.Irecv(mpi.Buf(text), mpi.AnySource, mpi.AnyTag)
		if err != nil {
			return err
		}
		select {
		case <-request.Done():
		case <-time.After(time.Minute):
			return errors.New("nobody has written")
		}
		if err := request.Wait(); err != nil {
			return err
		}
		status := request.Status()
		fmt.Printf("%s from rank %d, with tag %d\n", text[:status.Bytes], status.Source, status.Tag)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello from rank 1, with tag 7
}
