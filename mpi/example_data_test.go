package mpi_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/oriel-rma/oriel/mpi"
)

// Two ranks each save their half of a 2 x 4 array.
func ExampleWriteAt() {
	f := mpi.Must(os.CreateTemp("", "array"))
	defer os.Remove(f.Name())
	defer f.Close()
	_ = mpi.Run(2, func(world *mpi.Comm) error {
		half := mpi.Must(mpi.Byte.Subarray([]int{2, 4}, []int{2, 2}, []int{0, 2 * world.Rank()}, mpi.OrderC))
		return mpi.WriteAt(f, 0, half, mpi.Buf([]byte([]string{"abcd", "ABCD"}[world.Rank()])))
	})
	fmt.Printf("%s\n", mpi.Must(os.ReadFile(f.Name())))
	// Output: abABcdCD
}

func ExampleReadAt() {
	f, column := strings.NewReader("abc"+"def"+"ghi"), make([]byte, 3)
	everyThird := mpi.Must(mpi.Byte.Resized(0, 3))
	err := mpi.ReadAt(f, 1, everyThird, mpi.Buf(column))
	fmt.Println(string(column), err)
	fmt.Println(errors.Is(mpi.ReadAt(f, 4, everyThird, mpi.Buf(column)), io.ErrUnexpectedEOF))
	// Output:
	// beh <nil>
	// true
}

func ExampleDatatype_HindexedBlock() {
	pairs := mpi.Must(mpi.Int32.HindexedBlock(2, []int{0, 20}))
	_, extent := pairs.Extent()
	fmt.Println(pairs.Size(), extent)
	// Output: 16 28
}

func ExampleDatatype_TrueExtent() {
	middle := mpi.Must(mpi.Float64.Subarray([]int{10}, []int{4}, []int{3}, mpi.OrderC))
	fmt.Println(middle.Extent())
	fmt.Println(middle.TrueExtent())
	// Output:
	// 0 80
	// 24 32
}

func ExampleHalf() {
	third := mpi.HalfFrom(1.0 / 3)
	fmt.Printf("%v %.2f %e\n", third, third, third)
	// Output: 0.33325195 0.33 3.332520e-01
}

func ExampleHalfFromBits() {
	fmt.Println(mpi.HalfFromBits(0x7bff))
	// Output: 65504
}

func ExampleHalf_Bits() {
	fmt.Printf("%#x\n", mpi.HalfFrom(1).Bits())
	// Output: 0x3c00
}

func ExampleBFloatFromBits() {
	fmt.Println(mpi.BFloatFromBits(0x4049))
	// Output: 3.140625
}

func ExampleBFloat_Bits() {
	fmt.Printf("%#x\n", mpi.BFloatFrom(1).Bits())
	// Output: 0x3f80
}
