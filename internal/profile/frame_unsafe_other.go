//go:build !amd64 && !arm64

package profile

import "unsafe"

// frame has nothing to give where Go keeps no frame pointers. Every call then takes the slow path.
func frame() (fp unsafe.Pointer, goroutine uintptr) { return nil, 0 }
