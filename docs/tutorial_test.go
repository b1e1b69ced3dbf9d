package docs_test

import (
	"context"
	"fmt"
	"slices"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// The tutorial quotes halo and queue, whose calls can't fail under ErrorsAreFatal.
//
//nolint:errcheck
func halo(world *mpi.Comm) error {
	world.SetErrhandler(mpi.ErrorsAreFatal)
	const n = 4 // cells 1 to n are ours; 0 and n+1 are the halo
	line, _ := world.Cart([]int{world.Size()}, nil)
	left, right, _ := line.Shift(0, 1)
	neighbors := line.Neighbors()

	w, _ := win.New[float64](n+2, nil, line.Comm)
	cells := w.Local()
	if left == mpi.ProcNull {
		cells[0] = 100 // the hot end
	}
	for range 200 {
		w.Post(neighbors)
		w.Start(neighbors)
		w.Put(cells[1:2], left, n+1)
		w.Put(cells[n:n+1], right, 0)
		w.Complete()
		w.Wait()
		old := slices.Clone(cells)
		for i := 1; i <= n; i++ {
			cells[i] = (old[i-1] + old[i] + old[i+1]) / 3
		}
	}
	fmt.Printf("rank %d: %.0f\n", line.Rank(), cells[1:n+1])
	return w.Free()
}

// A serial run gives these figures.
func Example_halo() {
	fmt.Println(mpi.Run(4, halo))
	// Unordered output:
	// rank 0: [93 86 79 72]
	// rank 1: [65 59 53 46]
	// rank 2: [41 35 30 24]
	// rank 3: [19 14 9 5]
	// <nil>
}

//nolint:errcheck
func queue(world *mpi.Comm) error {
	world.SetErrhandler(mpi.ErrorsAreFatal)
	const tasks = 10
	next, _ := win.NewCounter(world)
	results, _ := win.New[int64](tasks, nil, world)

	for {
		task, _ := next.Add(1)
		if task >= tasks {
			break
		}
		square := task * task // the work
		results.WithLock(context.Background(), 0, epoch.Shared, func() error {
			return results.Put([]int64{square}, 0, int(task))
		})
	}

	world.Barrier() // every rank has put its last result
	if world.Rank() == 0 {
		fmt.Println(results.Local())
	}
	next.Free()
	return results.Free()
}

func Example_queue() {
	fmt.Println(mpi.Run(4, queue, mpi.Check()))
	// Output:
	// [0 1 4 9 16 25 36 49 64 81]
	// <nil>
}
