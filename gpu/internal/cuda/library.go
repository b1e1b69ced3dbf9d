// Package cuda calls the CUDA driver and NVRTC, which it loads when they are first needed.
package cuda

import (
	"strings"

	"github.com/ebitengine/purego"

	"github.com/oriel-rma/oriel/internal/errs"
)

// library is a shared library, with the functions that we use.
type library struct {
	title     string
	files     []string // to try, in order
	remedy    string
	functions []*function
}

// function is one of a library's. Every argument of one is an integer or a pointer.
type function struct {
	name    string
	address uintptr
}

func (l *library) declare(name string) *function {
	f := &function{name: name}
	l.functions = append(l.functions, f)
	return f
}

// load finds all of l's functions.
func (l *library) load() error {
	var reasons []string
	for _, file := range l.files {
		handle, err := dlopen(file)
		if err == nil {
			return l.bind(file, handle)
		}
		reasons = append(reasons, err.Error())
	}
	return errs.New(errs.Unsupported, "%s can't be loaded (%s); %s", l.title, strings.Join(reasons, "; "), l.remedy)
}

func (l *library) bind(file string, handle uintptr) (err error) {
	for _, f := range l.functions {
		if f.address, err = dlsym(handle, f.name); err != nil {
			return errs.New(errs.Unsupported, "%s in %s is too old, since it lacks %s; %s", l.title, file, f.name, l.remedy)
		}
	}
	return nil
}

// raw calls f. As with a system call, a pointer must become a uintptr in the argument list itself.
//
//go:uintptrescapes
func (f *function) raw(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.address, args...)
	return result
}
