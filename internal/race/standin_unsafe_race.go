//go:build race

package race

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// Release leaves in t all that the calling goroutine has done, in place of what t held.
func (t *Token) Release() { runtime.RaceRelease(unsafe.Pointer(t)) }

// Extend is Release, but keeps what t held.
func (t *Token) Extend() { runtime.RaceReleaseMerge(unsafe.Pointer(t)) }

// Reports is how many races the detector has reported in this process.
func Reports() int { return runtime.RaceErrors() }

// HideAtomics calls f, whose atomics the detector does not see.
func HideAtomics(f func()) {
	runtime.RaceDisable()
	defer runtime.RaceEnable()
	f()
}

type script struct {
	accesses []Access
	done     *Token
	over     chan struct{}
}

// scripts carries a script to a stand-in, which may capture nothing: the detector would report its reading that.
var scripts = make(chan *script)

// Replay shows the detector the accesses, in order, as those of a stand-in: a goroutine that follows nothing but their
// tokens. It sets Raced in each that the detector reports. The caller, and whoever takes up done, then follow the stand-in.
func Replay(accesses []Access, done *Token) {
	s := &script{accesses, done, make(chan struct{})}
	runtime.RaceDisable()
	go standIn()
	scripts <- s
	s.over <- struct{}{}
	runtime.RaceEnable()
	runtime.RaceAcquire(unsafe.Pointer(done))
}

// standIn only receives from channels, because the detector takes a send for a read of the channel.
//
//go:norace
func standIn() {
	runtime.RaceDisable()
	s := <-scripts
	runtime.RaceEnable()
	for i := range s.accesses {
		a := &s.accesses[i]
		for _, t := range a.After {
			runtime.RaceAcquire(unsafe.Pointer(t))
		}
		reports := runtime.RaceErrors()
		if a.Writes {
			standInWrites(a)
		} else {
			standInReads(a)
		}
		a.Raced = runtime.RaceErrors() != reports
	}
	runtime.RaceRelease(unsafe.Pointer(s.done))
	runtime.RaceDisable()
	<-s.over
	runtime.RaceEnable()
}

// standInWrites changes nothing.
//
//go:norace
func standInWrites(a *Access) {
	switch a.word() {
	case 8:
		atomic.AddUint64((*uint64)(a.At), 0)
	case 4:
		atomic.AddUint32((*uint32)(a.At), 0)
	default:
		runtime.RaceWriteRange(a.At, a.Size)
	}
}

//go:norace
func standInReads(a *Access) {
	switch a.word() {
	case 8:
		atomic.LoadUint64((*uint64)(a.At))
	case 4:
		atomic.LoadUint32((*uint32)(a.At))
	default:
		runtime.RaceReadRange(a.At, a.Size)
	}
}

// word is the size of an atomic access that is aligned to its size, or else 0.
//
//go:norace
func (a *Access) word() int {
	if a.Atomic && uintptr(a.At)%uintptr(a.Size) == 0 {
		return a.Size
	}
	return 0
}
