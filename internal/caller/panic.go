package caller

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// Panicking reports whether a panic is running the deferred call that the caller is in. Unlike recover,
// it leaves the panic alone, and sees it from any depth up to a few dozen calls.
func Panicking() bool {
	var stack [48]uintptr
	return slices.Contains(stack[:runtime.Callers(2, stack[:])], inPanic())
}

// inPanic is the one place in Go's runtime from which a panic runs deferred calls.
var inPanic = sync.OnceValue(func() (pc uintptr) {
	defer func() {
		var caller [1]uintptr
		runtime.Callers(2, caller[:])
		pc, _ = caller[0], recover()
	}()
	panic("only to see where this leads")
})

// PanicError is a recovered value as an error, with the stack from the frame that panicked. The deferred call makes it.
func PanicError(p any) error {
	stack := strings.TrimSpace(string(debug.Stack()))
	if _, below, ok := strings.Cut(stack, "\npanic("); ok {
		stack = strings.SplitN(below, "\n", 3)[2]
	}
	if err, ok := p.(error); ok {
		return fmt.Errorf("panic: %w\n%s", err, stack)
	}
	return fmt.Errorf("panic: %v\n%s", p, stack)
}
