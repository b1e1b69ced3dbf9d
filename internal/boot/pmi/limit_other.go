//go:build !unix

package pmi

import "math"

// DescriptorLimit is how many files and connections a server may have open.
func DescriptorLimit() int { return math.MaxInt32 }
