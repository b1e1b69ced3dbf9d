package mpi_test

import (
	"fmt"
	"strings"

	"github.com/oriel-rma/oriel/mpi"
)

func ExampleSendValue() {
	type task struct {
		Name  string
		Files []string
	}
	_ = mpi.Run(2, func(world *mpi.Comm) error {
		if world.Rank() == 0 {
			return mpi.SendValue(world, task{"count", []string{"a.txt", "b.txt"}}, 1, 0)
		}
		got, _, err := mpi.RecvValue[task](world, 0, 0)
		fmt.Println(got)
		return err
	})
	// Output: {count [a.txt b.txt]}
}

func ExampleRecvValue() {
	_ = mpi.Run(3, func(world *mpi.Comm) error {
		if world.Rank() != 0 {
			return mpi.SendValue(world, strings.Repeat("la", world.Rank()), 0, 0)
		}
		for range world.Size() - 1 {
			text, status, err := mpi.RecvValue[string](world, mpi.AnySource, mpi.AnyTag)
			if err != nil {
				return err
			}
			fmt.Println("rank", status.Source, "says", text)
		}
		return nil
	})
	// Unordered output:
	// rank 1 says la
	// rank 2 says lala
}

func ExampleGatherValue() {
	_ = mpi.Run(3, func(world *mpi.Comm) error {
		reports, err := mpi.GatherValue(world, map[string]int{"rank": world.Rank()}, 0)
		if world.Rank() == 0 {
			fmt.Println(reports)
		}
		return err
	})
	// Output: [map[rank:0] map[rank:1] map[rank:2]]
}

func ExampleScatterValue() {
	_ = mpi.Run(2, func(world *mpi.Comm) error {
		var shares [][]string
		if world.Rank() == 0 {
			shares = [][]string{{"a.txt"}, {"b.txt", "c.txt"}}
		}
		files, err := mpi.ScatterValue(world, shares, 0)
		fmt.Println("rank", world.Rank(), "reads", files)
		return err
	})
	// Unordered output:
	// rank 0 reads [a.txt]
	// rank 1 reads [b.txt c.txt]
}

// Each word goes to the rank that owns words of its length.
func ExampleAlltoallValue() {
	_ = mpi.Run(2, func(world *mpi.Comm) error {
		byOwner := make([][]string, world.Size())
		for word := range strings.FieldsSeq([]string{"to be or not", "that is the question"}[world.Rank()]) {
			owner := len(word) % world.Size()
			byOwner[owner] = append(byOwner[owner], word)
		}
		bySender, err := mpi.AlltoallValue(world, byOwner)
		fmt.Println("rank", world.Rank(), "owns", bySender)
		return err
	})
	// Unordered output:
	// rank 0 owns [[to be or] [that is question]]
	// rank 1 owns [[not] [the]]
}

func ExampleComm_Ibcast() {
	_ = mpi.Run(3, func(world *mpi.Comm) error {
		next := make([]int, 2)
		if world.Rank() == 0 {
			copy(next, []int{4, 2})
		}
		r, err := world.Ibcast(mpi.Buf(next), 0)
		if err != nil {
			return err
		}
		// Work on the last batch here, while the next one travels.
		if err = r.Wait(); world.Rank() == 2 {
			fmt.Println(next)
		}
		return err
	})
	// Output: [4 2]
}

func ExampleComm_Iallreduce() {
	_ = mpi.Run(3, func(world *mpi.Comm) error {
		residual := float64(world.Rank()) / 4
		r, err := world.Iallreduce(mpi.InPlace(), mpi.Val(&residual), mpi.Max)
		if err != nil {
			return err
		}
		// Compute the next step here, and leave residual alone.
		if err = r.Wait(); world.Rank() == 0 {
			fmt.Println(residual)
		}
		return err
	})
	// Output: 0.5
}

func ExampleComm_CreateGroup() {
	_ = mpi.Run(4, func(world *mpi.Comm) error {
		if world.Rank() == 0 {
			return nil // only the members call
		}
		workers, err := world.CreateGroup(mpi.Must(world.Group().Excl(0)), 0)
		if err != nil {
			return err
		}
		if workers.Rank() == 0 {
			fmt.Println("rank", world.Rank(), "leads", workers.Size(), "workers")
		}
		return workers.Free()
	})
	// Output: rank 1 leads 3 workers
}
