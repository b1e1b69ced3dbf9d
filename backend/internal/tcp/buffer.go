package tcp

// buffer is a bounded queue of bytes. What front and room return stays valid
// while the other end works, so a goroutine can use it with no lock held.
type buffer struct {
	bytes       []byte
	start, used int
}

// front is the oldest bytes, as far as they are contiguous.
func (b *buffer) front() []byte { return b.bytes[b.start:min(b.start+b.used, len(b.bytes))] }

// room is where the next bytes go, as far as that is contiguous.
func (b *buffer) room() []byte {
	end := b.start + b.used
	if end < len(b.bytes) {
		return b.bytes[end:]
	}
	return b.bytes[end-len(b.bytes) : b.start]
}

func (b *buffer) full() bool { return b.used == len(b.bytes) }

func (b *buffer) drop(n int) {
	b.start = (b.start + n) % len(b.bytes)
	b.used -= n
}

func (b *buffer) put(p []byte) (n int) {
	for n < len(p) && !b.full() {
		step := copy(b.room(), p[n:])
		b.used += step
		n += step
	}
	return n
}

func (b *buffer) take(p []byte) (n int) {
	for n < len(p) && b.used > 0 {
		step := copy(p[n:], b.front())
		b.drop(step)
		n += step
	}
	return n
}
