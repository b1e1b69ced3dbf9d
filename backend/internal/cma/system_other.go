//go:build !linux

package cma

import "errors"

func move(int, []localRun, []remoteRun, int, bool) error { return Check() }

func allowSiblings() {}

// Check says why ranks can't reach each other's memory.
func Check() error { return errors.New("only Linux has process_vm_readv") }
