// Package fabric is the engine on libfabric. It needs Linux, cgo and the build
// tag ofi, and is empty without them.
//
// A rank has one reliable-datagram endpoint. Its Transport makes of that an ordered
// stream of bytes to each peer, for the frames of package wire. Its Port moves large
// contiguous data by RMA writes and reads, and leaves all else to frames.
package fabric
