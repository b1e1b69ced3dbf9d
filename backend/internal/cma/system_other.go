//go:build !linux

package cma

import "errors"

func move(int, []localRun, []remoteRun, int, bool) error { return Check() }

// AllowSiblings has nothing to do on this system.
func AllowSiblings() {}

// Check says why ranks can't reach each other's memory.
func Check() error { return errors.New("only Linux has process_vm_readv") }
