// Package kernel applies MPI's predefined operations to memory: in bulk, with
// SIMD where the CPU has it, and to single elements, atomically.
//
// Every path gives the same bits, except for which NaN a Sum or a Prod yields:
//
//   - Integers wrap around. Land, Lor and Lxor yield 0 or 1.
//   - Min and Max on floats are as Go's min and max: the result is a NaN if
//     either operand is, and -0 is less than +0. So operands may come in any order.
//   - MinLoc and MaxLoc keep one whole pair. A NaN beats any number. Of equal
//     values (two zeros or two NaNs too), the lower index wins.
//
// Nothing here allocates, and no pointer or slice passed in escapes.
package kernel
