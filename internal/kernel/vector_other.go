//go:build !amd64 && !arm64

package kernel

func detectLevel() level { return none }

var loops loopTable
