package mpi

import (
	"math"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Dims is MPI_Dims_create. It returns a copy of dims with the zeros filled in, so
// that the product is ranks. What it fills in is as even as can be, largest first.
// If the other entries don't allow that product, the error is ErrArg.
func Dims(ranks int, dims []int) ([]int, error) {
	filled, err := fillDims(ranks, dims)
	return filled, errs.In("mpi.Dims", errs.NoRank, nil, err)
}

func fillDims(ranks int, dims []int) ([]int, error) {
	if ranks < 1 || ranks > math.MaxInt32 {
		return nil, errs.New(errs.Arg, "the number of ranks is %d; it must be in 1..%d", ranks, math.MaxInt32)
	}
	var free []int
	rest := ranks
	for i, n := range dims {
		switch {
		case n < 0:
			return nil, errs.New(errs.Arg, "dimension %d is %d; it must be positive, or 0 to be filled in", i, n)
		case n == 0:
			free = append(free, i)
		case rest%n != 0:
			return nil, errs.New(errs.Arg, "the dimensions %v don't divide %d ranks; the product of those given must", dims, ranks)
		default:
			rest /= n
		}
	}
	if len(free) == 0 && rest != 1 {
		return nil, errs.New(errs.Arg, "the dimensions %v hold %d ranks; they must hold %d, or have a 0 to be filled in", dims, ranks/rest, ranks)
	}
	filled := slices.Clone(dims)
	for i, factor := range evenFactors(rest, len(free)) {
		filled[free[i]] = factor
	}
	return filled, nil
}

// evenFactors is count factors of n, in descending order, whose first and last differ the least.
func evenFactors(n, count int) []int {
	if count == 0 {
		return nil
	}
	divisors := divisorsOf(n)
	var best []int
	spread := math.MaxInt
	var extend func(factors []int, rest, most int)
	extend = func(factors []int, rest, most int) {
		left := count - len(factors)
		if rest == 1 {
			factors = slices.Concat(factors, slices.Repeat([]int{1}, left))
			if s := factors[0] - factors[count-1]; s < spread {
				best, spread = factors, s
			}
			return
		}
		// The last factor will be no more than the geometric mean of those left. The 1 allows for rounding.
		if left == 0 || len(factors) > 0 && factors[0]-int(math.Pow(float64(rest), 1/float64(left)))-1 >= spread {
			return
		}
		for _, d := range divisors[1:] {
			if d > most {
				break
			}
			if rest%d == 0 {
				extend(append(factors, d), rest/d, d)
			}
		}
	}
	extend(nil, n, n)
	return best
}

// divisorsOf is in ascending order.
func divisorsOf(n int) []int {
	var divisors []int
	for d := 1; d*d <= n; d++ {
		if n%d == 0 {
			divisors = append(divisors, d, n/d)
		}
	}
	slices.Sort(divisors)
	return slices.Compact(divisors)
}
