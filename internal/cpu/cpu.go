// Package cpu has the few instructions that sync/atomic lacks.
package cpu

// CacheLine is the distance that keeps two words from disturbing each other.
// It is two lines, because CPUs fetch them in pairs.
const CacheLine = 128

// Large is the least size for CopyLarge.
const Large = 2 << 10
