//go:build ofi && cgo && linux

package fabric

// A datagram has no connection to vouch for it, so each packet proves the job's
// secret. Each direction between two ranks has a key: an HMAC, under the secret, of
// both ranks and both their addresses, which hold fresh nonces. A packet's header is
// one AES block, and its tag is that block under the key. So a tag is of no use in
// another job, direction or place in the stream. As on TCP, the payload is not protected.

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"fmt"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/errs"
)

// A packet is the sender's rank, a header, its tag and a payload.
const (
	headerAt  = 4
	tagAt     = headerAt + aes.BlockSize
	payloadAt = tagAt + aes.BlockSize

	// maxPacket is what rxm sends without a rendezvous.
	maxPacket = 16 << 10
)

type flags uint16

const (
	wantsReply flags = 1 << iota // the receiver is to send a packet, any packet
	goodbye                      // the stream ends at offset, and the sender has stopped reading
	gotAll                       // the sender has the whole stream, up to the goodbye
)

type header struct {
	offset   uint64 // of the payload in the stream
	consumed uint32 // how much the sender has read of the other direction, modulo 2^32
	length   uint16
	flags    flags
}

var order = binary.LittleEndian

func (h header) seal(packet []byte, rank int, key cipher.Block) {
	order.PutUint32(packet, uint32(rank))
	order.PutUint64(packet[headerAt:], h.offset)
	order.PutUint32(packet[headerAt+8:], h.consumed)
	order.PutUint16(packet[headerAt+12:], h.length)
	order.PutUint16(packet[headerAt+14:], uint16(h.flags))
	key.Encrypt(packet[tagAt:], packet[headerAt:])
}

// unseal reads the header of a packet of at least payloadAt bytes, and spoils its tag.
func unseal(packet []byte, key cipher.Block) (h header, proven bool) {
	block, tag := packet[headerAt:tagAt], packet[tagAt:payloadAt]
	key.Decrypt(tag, tag)
	h = header{order.Uint64(block), order.Uint32(block[8:]), order.Uint16(block[12:]), flags(order.Uint16(block[14:]))}
	return h, subtle.ConstantTimeCompare(tag, block) == 1 && int(h.length) == len(packet)-payloadAt
}

func deriveKey(secret []byte, from, to int, addresses [][]byte) cipher.Block {
	mac := hmac.New(sha256.New, secret)
	_, _ = fmt.Fprintf(mac, "fabric from rank %d at %x to rank %d at %x", from, addresses[from], to, addresses[to])
	key, _ := aes.NewCipher(mac.Sum(nil)) // The size is right.
	return key
}

// An address is the protocol's version, a nonce, the provider's name, a zero and the endpoint's name.
const (
	nonceAt    = 4
	providerAt = nonceAt + 16
)

func (e *endpoint) newAddress() []byte {
	address := make([]byte, providerAt)
	order.PutUint32(address, auth.Version)
	_, _ = rand.Read(address[nonceAt:]) // It never fails.
	return fmt.Appendf(address, "%s\x00%s", e.provider, e.name)
}

// nameIn is the endpoint's name in peer's address, if e can talk to it.
func (e *endpoint) nameIn(address []byte, peer int) ([]byte, error) {
	if len(address) < providerAt {
		return nil, errs.New(errs.Arg, "rank %d's address %q is not one of libfabric", peer, address)
	}
	if version := order.Uint32(address); version != auth.Version {
		return nil, errs.New(errs.Unsupported, "%v: this rank speaks version %d and rank %d version %d; build all ranks with one release of Oriel",
			auth.ErrVersion, auth.Version, peer, version)
	}
	provider, name, _ := bytes.Cut(address[providerAt:], []byte{0})
	if string(provider) != e.provider || len(name) != len(e.name) {
		return nil, errs.New(errs.Arg, "rank %d has the provider %q with addresses of %d bytes, but this rank %q with %d; "+
			"set FI_PROVIDER and ORIEL_IFACE so that all agree", peer, provider, len(name), e.provider, len(e.name))
	}
	return name, nil
}
