package profile

import (
	"runtime"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/caller"
)

// returnAddress is that of the frame depth calls above fp, or 0 if the stack is not so deep.
//
//go:norace
func returnAddress(fp *caller.Frame, depth int) uintptr {
	for f := fp; f != nil; f = f.Caller {
		if depth--; depth < 0 {
			return f.PC
		}
	}
	return 0
}

// position is where a goroutine has entered the library.
type position struct {
	program *code // the innermost frame of the program; or else the last on the stack
	call    *code // the outermost public function below that, or nil
}

// visit takes the next frame outwards, and reports whether that was the program's.
func (p *position) visit(pc uintptr) bool {
	if p.program = codeAt(pc); p.program.call != "" {
		p.call = p.program
	}
	return p.program.file != ""
}

// locate walks the stack from fp, which may be nil. Depth is that of the program's return address above the frame from, or -1.
//
//go:norace
func locate(fp *caller.Frame, from Frame) (p position, depth int) {
	if fp == nil {
		return unwind(), -1
	}
	depth = -1
	for f := fp; ; f = f.Caller {
		if depth >= 0 || Frame(unsafe.Pointer(f)) == from {
			depth++
		}
		if p.visit(f.PC) || f.Caller == nil {
			return p, depth
		}
	}
}

// unwind is locate without frame pointers, which takes a hundred times as long.
func unwind() (p position) {
	var stack [48]uintptr
	for _, pc := range stack[:runtime.Callers(1, stack[:])] {
		if p.visit(pc) {
			break
		}
	}
	return p
}
