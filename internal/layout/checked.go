package layout

import "math"

// checked does int arithmetic and remembers whether any of it overflowed, so
// that a formula needs one test at its end.
type checked struct{ overflow bool }

func (c *checked) add(a, b int) int {
	sum := a + b
	if (sum < a) != (b < 0) {
		c.overflow = true
	}
	return sum
}

func (c *checked) sub(a, b int) int {
	difference := a - b
	if (difference > a) != (b < 0) {
		c.overflow = true
	}
	return difference
}

func (c *checked) mul(a, b int) int {
	product := a * b
	if a == int(int32(a)) && b == int(int32(b)) { // Small factors skip the division.
		return product
	}
	if a != 0 && (product/a != b || a == -1 && b == math.MinInt) {
		c.overflow = true
	}
	return product
}
