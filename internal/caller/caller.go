// Package caller finds the place in a user's program from which Oriel was called.
package caller

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
)

// Site is a call of the library.
type Site struct {
	Call  string // such as "win.Fence"
	Place string // file:line
}

// Module is the path of this module and a slash. It is not spelt out, so that it stays right in a fork.
var Module = strings.TrimSuffix(reflect.TypeFor[Site]().PkgPath(), "internal/caller")

// Here is the site of the call that the calling goroutine is in.
func Here() Site {
	var stack [32]uintptr
	return Of(stack[:runtime.Callers(2, stack[:])])
}

// Goroutine names the calling goroutine as its stack trace does, such as "goroutine 7".
func Goroutine() string {
	trace := make([]byte, 64)
	name, _, _ := strings.Cut(string(trace[:runtime.Stack(trace, false)]), " [")
	return name
}

// Of is the site of the innermost call from outside the library in a stack from
// runtime.Callers. Main and Run, which call Finalize for the program, are passed over.
func Of(stack []uintptr) Site {
	site := Site{Call: "the library", Place: "an unknown place"}
	frames := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name, ours := InLibrary(frame)
		if !ours {
			if !strings.HasPrefix(frame.Function, "runtime.") {
				site.Place = fmt.Sprintf("%s:%d", frame.File, frame.Line)
			}
			break
		}
		if call, ok := publicName(name); ok && (site.Call != "mpi.Finalize" || call != "mpi.Main") {
			site.Call = call
		}
	}
	return site
}

// InLibrary reports whether a frame is the library's, and then names its function within the module.
func InLibrary(frame runtime.Frame) (name string, ours bool) {
	name, ours = strings.CutPrefix(frame.Function, Module)
	return name, ours && !strings.HasPrefix(name, "examples/") && !strings.HasPrefix(name, "bench/") && !strings.HasSuffix(frame.File, "_test.go")
}

// publicName turns "win.(*Win).Fence" into "win.Fence" and "win.Load[...]" into "win.Load".
func publicName(function string) (string, bool) {
	parts := strings.Split(strings.ReplaceAll(function, "[...]", ""), ".")
	pkg, name := parts[0], parts[len(parts)-1]
	public := !strings.Contains(pkg, "/") && name != "" && name[0] >= 'A' && name[0] <= 'Z'
	return pkg + "." + name, public
}
