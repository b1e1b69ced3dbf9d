package caller

import (
	"runtime"
	"strings"
)

// FaultAddress is the address whose access has raised a recovered panic, if that came of debug.SetPanicOnFault.
func FaultAddress(p any) (address int, ok bool) {
	fault, ok := p.(interface {
		runtime.Error
		Addr() uintptr
	})
	if !ok {
		return 0, false
	}
	return int(fault.Addr()), true
}

// Stack is enough of the caller's stack for Of.
func Stack() []uintptr {
	stack := make([]uintptr, 16)
	return stack[:runtime.Callers(2, stack)]
}

// OfFault is the site of the access whose signal has raised the panic that is running the caller.
func OfFault() Site {
	var buffer [64]uintptr
	stack, signalled := buffer[:runtime.Callers(2, buffer[:])], false
	for i, pc := range stack {
		name := runtime.FuncForPC(pc - 1).Name()
		if signalled && !strings.HasPrefix(name, "runtime.") && !strings.Contains(name, "/atomic.") {
			return Of(stack[i:])
		}
		signalled = signalled || name == "runtime.sigpanic"
	}
	return Of(nil)
}
