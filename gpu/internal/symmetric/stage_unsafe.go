package symmetric

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// The sizes that stageSize counts on, and that keep a stage's data aligned for any element.
var (
	_ [headerSize]byte = [unsafe.Sizeof(header{})]byte{}
	_ [runSize]byte    = [unsafe.Sizeof(Run{})]byte{}
	_ [stageSize]byte  = [unsafe.Sizeof(stage{})]byte{}
)

// room is the memory of the longest message.
func (s *stage) room() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&s.header)), headerSize+len(s.body))
}

// message is the task in s. One that only reads has no data yet.
func (s *stage) message() []byte {
	length := headerSize + int(s.runs)*runSize
	if s.op != kernel.NoOp {
		length += int(s.size)
	}
	return s.room()[:length]
}
