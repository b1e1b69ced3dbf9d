package layout

import (
	"math"
	"reflect"

	"github.com/oriel-rma/oriel/internal/errs"
)

// SizeOf is the bytes to allocate for n elements of T, or why they can't be.
func SizeOf[T any](n int) (int, error) {
	size := int(reflect.TypeFor[T]().Size())
	switch err := Of[T]().Err(); {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, errs.New(errs.Size, "the number of elements is %d; it must not be negative", n)
	case size > 0 && n > math.MaxInt/size:
		return 0, errs.New(errs.NoMem, "%d elements of %d bytes are more than any host has", n, size)
	}
	return n * size, nil
}

// Elements is mem, which was allocated for SizeOf(n), as those n elements.
func Elements[T any](mem []byte, n int) []T {
	if len(mem) == 0 {
		return make([]T, n) // n or T's size is 0
	}
	return View[T](mem)
}
