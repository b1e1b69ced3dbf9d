//go:build ofi && cgo && linux

package fabric

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
)

// asCard has local buffers registered, as the rig's card demands anyway.
func asCard(config *Config) { config.Strict = !onRig }

func mapped(t *testing.T, size, protection int) []byte {
	mem, err := unix.Mmap(-1, 0, size, protection, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(mem)) })
	return mem
}

// counts is how many times memory has been registered, and how much of it still is.
func (o *origin) counts() [2]int {
	o.c.mu.Lock()
	defer o.c.mu.Unlock()
	return [2]int{o.c.registered - 1, len(o.c.held) - 1} // the packets are one
}

func TestKeptMemoryIsRegisteredOnce(t *testing.T) {
	o := newOrigin(t, 4*MinTransfer, asCard)
	mem := transporttest.Bytes(1, 4*MinTransfer)
	allocation, window := mem[:2*MinTransfer], mem[2*MinTransfer:]
	o.c.Keep(allocation, "allocation")
	assert.Equal(t, [2]int{0, 0}, o.counts(), "memory was locked that no transfer uses")
	_, err := o.c.Expose(window, "window")
	require.NoError(t, err)
	for _, part := range [][]byte{allocation, allocation[1:], window, window[5:][:MinTransfer]} {
		o.put(t, part)
		ticket, err := o.Get(span(0, part))
		require.NoError(t, err)
		require.NoError(t, o.Complete(ticket))
	}
	assert.Equal(t, [2]int{2, 2}, o.counts())
	o.put(t, mem)
	assert.Equal(t, [2]int{3, 2}, o.counts(), "a buffer that spans both is registered for its transfer")
	o.c.Drop(window, "allocation")
	assert.Equal(t, [2]int{3, 2}, o.counts(), "another owner's was dropped")
	o.c.Drop(window, "window")
	o.c.DropAll("allocation")
	assert.Equal(t, [2]int{3, 0}, o.counts())
	assert.Zero(t, o.framePort.count)
}

// On a card, a registration that outlived its pages would send the first bytes again.
func TestDroppedMemoryCanHaveNewPages(t *testing.T) {
	o := newOrigin(t, MinTransfer, asCard)
	mem := mapped(t, MinTransfer, unix.PROT_READ|unix.PROT_WRITE)
	for round := range 2 {
		o.c.Keep(mem, o)
		copy(mem, transporttest.Bytes(round, len(mem)))
		o.put(t, mem)
		o.c.Drop(mem, o)
		require.NoError(t, unix.Madvise(mem, unix.MADV_DONTNEED))
	}
	assert.Equal(t, [2]int{2, 0}, o.counts())
}

func TestForgottenAttachmentHarmsNoLaterAllocation(t *testing.T) {
	o := newOrigin(t, MinTransfer, asCard)
	mem := mapped(t, MinTransfer, unix.PROT_READ|unix.PROT_WRITE)
	for round := range 2 {
		if o.c.Keep(mem, "allocation"); round == 0 {
			o.c.Keep(mem, "attachment")
		}
		copy(mem, transporttest.Bytes(round, len(mem)))
		o.put(t, mem)
		o.c.Drop(mem, "allocation")
		require.NoError(t, unix.Madvise(mem, unix.MADV_DONTNEED))
	}
	assert.Equal(t, [2]int{2, 1}, o.counts())
}

func TestTransferOutlivesTheWindowThatItComesFrom(t *testing.T) {
	mem := transporttest.Bytes(1, 2*maxPiece)
	o := newOrigin(t, len(mem), asCard)
	o.c.Keep(mem, o)
	o.transports[1].mu.Lock() // so that the target can't answer yet
	_, err := o.Put(span(0, mem))
	o.c.Drop(mem, o)
	assert.Equal(t, [2]int{1, 1}, o.counts())
	o.transports[1].mu.Unlock()
	require.NoError(t, err)
	require.NoError(t, o.Flush())
	assert.Equal(t, mem, o.target)
	assert.Equal(t, [2]int{1, 0}, o.counts())
}

func TestMemoryThatTheCardRefusesGoesAsFrames(t *testing.T) {
	if !onRig {
		t.Skip("needs the rig, since a provider on sockets registers any memory")
	}
	o := newOrigin(t, MinTransfer, asIs)
	readOnly := mapped(t, MinTransfer, unix.PROT_READ)
	for frames := 1; frames <= 2; frames++ {
		o.put(t, readOnly)
		assert.Equal(t, frames, o.framePort.count)
		o.c.Keep(readOnly, o)
	}
	o.put(t, transporttest.Bytes(1, MinTransfer))
	assert.Equal(t, 2, o.framePort.count, "the link no longer carries RMA")
}
