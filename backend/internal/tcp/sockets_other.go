//go:build !linux

package tcp

import "net"

func newNativeStreams(config Config) (streams, error) { return newPortableStreams(config), nil }

// hasCaller follows an Accept that has failed, which here it does only when a connection waits.
func hasCaller(net.Listener) bool { return true }
