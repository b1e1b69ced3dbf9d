// Package layout describes where data lies in memory, and moves it.
//
// A [Type] is an MPI datatype, flattened once into runs, strides and lists. A
// [Shape] is a count of them. A [Buffer] is a program's memory with a shape that
// nothing has checked yet, and [Data] is memory that is known to hold its shape.
//
// The packed form of a shape is its data bytes in the order of the type map,
// with no gaps. Transfers count their progress in packed bytes.
package layout
