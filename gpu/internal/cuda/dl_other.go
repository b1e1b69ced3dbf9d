//go:build !linux

package cuda

import "errors"

var errSystem = errors.New("package gpu needs Linux")

func dlopen(string) (uintptr, error)         { return 0, errSystem }
func dlsym(uintptr, string) (uintptr, error) { return 0, errSystem }
func goString(uintptr) string                { return "" }
