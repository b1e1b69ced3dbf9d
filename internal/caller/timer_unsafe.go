package caller

import (
	"context"
	"encoding/binary"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// TimerSetter names a function of the program that calls time.AfterFunc or context.AfterFunc, or is empty if there is none.
//
// Such a timer has no goroutine until it fires, and Go's runtime does not tell whether one is pending.
// So this asks whether one could be, by looking for those calls in the program's machine code.
var TimerSetter = sync.OnceValue(func() string {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return "the program"
	}
	setters := []uintptr{reflect.ValueOf(time.AfterFunc).Pointer(), reflect.ValueOf(context.AfterFunc).Pointer()}
	code := machineCode()
	start := uintptr(unsafe.Pointer(&code[0]))
	for at := range len(code) - longestCall {
		pc := start + uintptr(at)
		if !slices.Contains(setters, callee(code[at:], pc)) {
			continue
		}
		f := runtime.FuncForPC(pc)
		file, _ := f.FileLine(pc)
		if _, ours := InLibrary(runtime.Frame{Function: f.Name(), File: file}); !ours && !setsOwnTimers(f.Name()) {
			return f.Name()
		}
	}
	return ""
})

// setsOwnTimers reports whether a function is in one of the standard packages whose timers run none of the program's code.
func setsOwnTimers(function string) bool {
	return slices.ContainsFunc([]string{"context.", "crypto/", "internal/", "net.", "net/http.", "testing."}, func(prefix string) bool {
		return strings.HasPrefix(function, prefix)
	})
}

// machineCode is that of all Go functions, which the linker puts side by side.
func machineCode() []byte {
	known := reflect.ValueOf(time.AfterFunc).UnsafePointer()
	reach := func(direction int) (bytes int) {
		for step := 4096; step > 0; step /= 2 {
			for runtime.FuncForPC(uintptr(known)+uintptr(direction*(bytes+step))) != nil {
				bytes += step
			}
		}
		return bytes
	}
	before, after := reach(-1), reach(1)
	return unsafe.Slice((*byte)(unsafe.Add(known, -before)), before+after+1)
}

const longestCall = 5

// callee is the address that the instruction at pc calls directly, or 0.
func callee(code []byte, pc uintptr) uintptr {
	const amd64Call, arm64BranchWithLink = 0xe8, 0b100101
	switch word := binary.LittleEndian.Uint32(code); {
	case runtime.GOARCH == "amd64" && code[0] == amd64Call:
		return pc + longestCall + uintptr(int32(binary.LittleEndian.Uint32(code[1:])))
	case runtime.GOARCH == "arm64" && pc%4 == 0 && word>>26 == arm64BranchWithLink:
		return pc + uintptr(int32(word<<6)>>4)
	}
	return 0
}
