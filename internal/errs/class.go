// Package errs holds MPI's error classes and the error that carries one.
package errs

import "strconv"

// Class is an MPI error class.
type Class int

// The classes, in the order that package mpi promises.
const (
	Buffer Class = iota + 1
	Count
	Type
	Tag
	Comm
	Rank
	Request
	Root
	Group
	Op
	Arg
	Truncate
	Other
	Assert
	Base
	Disp
	InfoValue
	LockType
	NoMem
	RMAAttach
	RMAConflict
	RMAFlavor
	RMARange
	RMAShared
	RMASync
	Size
	Unsupported
	Win
	ProcFailed
)

var classNames = [...]string{
	Buffer: "BUFFER", Count: "COUNT", Type: "TYPE", Tag: "TAG", Comm: "COMM", Rank: "RANK",
	Request: "REQUEST", Root: "ROOT", Group: "GROUP", Op: "OP", Arg: "ARG", Truncate: "TRUNCATE",
	Other: "OTHER", Assert: "ASSERT", Base: "BASE", Disp: "DISP", InfoValue: "INFO_VALUE",
	LockType: "LOCKTYPE", NoMem: "NO_MEM", RMAAttach: "RMA_ATTACH", RMAConflict: "RMA_CONFLICT",
	RMAFlavor: "RMA_FLAVOR", RMARange: "RMA_RANGE", RMAShared: "RMA_SHARED", RMASync: "RMA_SYNC",
	Size: "SIZE", Unsupported: "UNSUPPORTED_OPERATION", Win: "WIN", ProcFailed: "PROC_FAILED",
}

// Error is the class's name in C, such as MPI_ERR_RMA_RANGE.
func (c Class) Error() string {
	if c < Buffer || c > ProcFailed {
		return "MPI error class " + strconv.Itoa(int(c))
	}
	return "MPI_ERR_" + classNames[c]
}
