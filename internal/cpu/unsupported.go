//go:build !(amd64 || arm64 || loong64 || mips64le || ppc64le || riscv64 || wasm)

package cpu

// Sizes and displacements are ints, and an element's first bytes are its low bits. The name
// below is undefined on purpose, so that the compiler's error says why the build is refused.
var _ = Oriel_needs_a_little_endian_CPU_of_64_bits
