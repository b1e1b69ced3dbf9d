//go:build ofi && cgo && linux

package verbs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const programMarker = "ORIEL_TEST_PROGRAM"

// programs is what a rank can be. Errors end its job.
var programs = map[string]func(world *mpi.Comm){
	"put":       put,
	"refused":   refused,
	"new-pages": newPages,
	"forever":   forever,
}

func TestMain(m *testing.M) {
	name := os.Getenv(programMarker)
	if name == "" {
		m.Run()
		return
	}
	mpi.Main(func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		programs[name](world)
		return nil
	})
}

// registration is one that the kernel has for this process.
type registration struct {
	Card   string `json:"ifname"`
	Bytes  int    `json:"mrlen"`
	ID     int    `json:"mrn"`
	Thread int    `json:"pid"`
}

func registrations() (all []registration) {
	output := mpi.Must(exec.Command("/usr/bin/rdma", "--json", "resource", "show", "mr").Output())
	if err := json.Unmarshal(output, &all); err != nil {
		panic(err)
	}
	return slices.DeleteFunc(all, func(r registration) bool {
		_, err := os.Stat("/proc/self/task/" + strconv.Itoa(r.Thread))
		return err != nil
	})
}

// registrationsOf is those of as many bytes as mem has.
func registrationsOf(mem []byte) []registration {
	return slices.DeleteFunc(registrations(), func(r registration) bool { return r.Bytes != len(mem) })
}

// across is the rank on the other guest that has this one's place there.
func across(world *mpi.Comm) int { return (world.Rank() + world.Size()/2) % world.Size() }

// swap has ranks put src to each other, and checks that what arrives in mine is the same.
func swap(world *mpi.Comm, w *win.Win, src, mine []byte) {
	_ = w.Fence()
	_ = w.Put(mpi.Buf(src), across(world), 0)
	_ = w.Fence()
	if !bytes.Equal(src, mine[:len(src)]) {
		panic(fmt.Sprintf("a put of %d bytes from %d on brought bytes from %d on", len(src), src[0], mine[0]))
	}
}

func fill(mem []byte, first byte) []byte {
	for i := range 251 {
		mem[i] = first + byte(i)
	}
	for n := 251; n < len(mem); n *= 2 {
		copy(mem[n:], mem[:n])
	}
	return mem
}

// put moves 4 MiB, and says how.
func put(world *mpi.Comm) {
	w, mine, _ := win.AllocateOf[byte](4<<20, nil, world)
	swap(world, w, fill(make([]byte, len(mine)), 1), mine)
	var cards []string
	for _, r := range registrations() {
		cards = append(cards, r.Card)
	}
	fmt.Printf("rank %d: %v %v\n", world.Rank(), w.Engine(across(world)), slices.Compact(cards))
	_ = w.Free()
}

// refused moves buffers that a card can't register.
func refused(world *mpi.Comm) {
	const size = 64 << 10
	w, mine, _ := win.AllocateOf[byte](size, nil, world)
	readOnly := fill(mpi.Must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)), 1)
	if err := unix.Mprotect(readOnly, unix.PROT_READ); err != nil {
		panic(err)
	}
	swap(world, w, readOnly, mine)

	// Each size is taken until a rank's card refuses it, so that less than the last is left.
	for step := 16 << 20; step >= size/2; {
		_, part, _ := win.AllocateOf[byte](step+1, nil, world)
		kept := len(slices.DeleteFunc(registrationsOf(part), func(r registration) bool { return !fresh(r) }))
		_ = world.Allreduce(mpi.InPlace(), mpi.Val(&kept), mpi.Max)
		if kept == 0 {
			step /= 8
		}
	}
	src, got := fill(make([]byte, size), 2), make([]byte, size)
	swap(world, w, src, mine)
	_ = w.Get(mpi.Buf(got), across(world), 0)
	_ = w.Fence()
	fmt.Printf("rank %d: %v %t\n", world.Rank(), w.Engine(across(world)), bytes.Equal(src, got))
}

var seen = map[registration]bool{}

// fresh reports whether this is the first time that it is given r.
func fresh(r registration) bool {
	defer func() { seen[r] = true }()
	return !seen[r]
}

// newPages puts from memory that is freed and allocated again, at the same address.
func newPages(world *mpi.Comm) {
	const size = 1<<20 + 4096 // more than the heap keeps the pages of
	w, mine, _ := win.AllocateOf[byte](2*size, nil, world)
	dynamic, _ := win.CreateDynamic(nil, world)
	own := mpi.Must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	discard := func(err error) {
		if err != nil || unix.Madvise(own, unix.MADV_DONTNEED) != nil {
			panic("the pages stay")
		}
	}
	for _, source := range []func() (mem []byte, free func()){
		func() ([]byte, func()) {
			mem, _ := mpi.AllocMem[byte](world, size)
			return mem, func() { _ = mpi.FreeMem(world, mem) }
		},
		func() ([]byte, func()) {
			w, mem, _ := win.AllocateOf[byte](size, nil, world)
			return mem, func() { _ = w.Free() }
		},
		func() ([]byte, func()) {
			w, _ := win.Create(mpi.Buf(own), 1, nil, world)
			return own, func() { discard(w.Free()) }
		},
		func() ([]byte, func()) {
			_ = dynamic.Attach(mpi.Buf(own))
			return own, func() { discard(dynamic.Detach(mpi.Buf(own))) }
		},
	} {
		var first *byte
		for round := range byte(2) {
			mem, free := source()
			if round == 0 {
				first = &mem[0]
			}
			swap(world, w, fill(mem, round), mine)
			swap(world, w, mem[100:][:size/2], mine)
			during := len(registrationsOf(mem))
			if free(); round == 1 && world.Rank() == 0 {
				fmt.Printf("same address: %t, registrations: %d and then %d\n", first == &mem[0], during, len(registrationsOf(mem)))
			}
		}
	}
}

func forever(world *mpi.Comm) {
	w, mine, _ := win.AllocateOf[byte](64<<10, nil, world)
	src := fill(make([]byte, len(mine)), 1)
	swap(world, w, src, mine)
	fmt.Printf("rank %d: %v\n", world.Rank(), w.Engine(across(world)))
	for {
		swap(world, w, src, mine)
	}
}
