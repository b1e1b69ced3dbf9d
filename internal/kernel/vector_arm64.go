package kernel

import "golang.org/x/sys/cpu"

func detectLevel() level {
	if cpu.ARM64.HasASIMD {
		return neon
	}
	return none
}

var loops = func() (t loopTable) {
	t.add(Sum, sumInt32NEON, nil, Int32, Uint32)
	t.add(Sum, sumInt64NEON, nil, Int64, Uint64)
	t.add(Sum, sumFloat32NEON, nil, Float32, Complex64)
	t.add(Sum, sumFloat64NEON, nil, Float64, Complex128)
	return t
}()

// In neon_arm64.s.

func sumInt32NEON(dst, a, b *byte, n int)
func sumInt64NEON(dst, a, b *byte, n int)
func sumFloat32NEON(dst, a, b *byte, n int)
func sumFloat64NEON(dst, a, b *byte, n int)
