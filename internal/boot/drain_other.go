//go:build !linux

package boot

func awaitErrorsRead() {}
