//go:build !linux

package tcp

func newNativeStreams(config Config) (streams, error) { return newPortableStreams(config), nil }
