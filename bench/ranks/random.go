package main

import "math/bits"

// mix is SplitMix64's finalizer: a bijection that scatters consecutive numbers, and maps only 0 to 0.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// random is a Weyl sequence through mix. The C programs draw the same numbers.
type random uint64

func (r *random) below(n int) int {
	*r += 0x9e3779b97f4a7c15
	high, _ := bits.Mul64(mix(uint64(*r)), uint64(n))
	return int(high)
}
