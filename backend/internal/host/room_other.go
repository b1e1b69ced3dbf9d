//go:build !linux

package host

func hasAddressSpace(int) bool { return true }
