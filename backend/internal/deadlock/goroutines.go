package deadlock

import (
	"bytes"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/oriel-rma/oriel/internal/caller"
)

// census is what the goroutines of a job's program are doing in this process.
type census struct {
	asleep int // in a wait of Oriel's
	others int // running, sleeping, or waiting for something else
	// working counts goroutines of Oriel's own that are at work, which may end a wait.
	working int
}

// takeCensus counts the goroutines that have the profiler label, or all if that is empty. It stops the world
// for a moment. The goroutine profile is the one view of other goroutines that has their labels.
func takeCensus(label string) (c census) {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Buffer takes everything
	_, records, _ := strings.Cut(profile.String(), "\n")
	// A record is "COUNT @ PC PC ...", then perhaps a line of labels, and then lines for people.
	for record := range strings.SplitSeq(strings.TrimSpace(records), "\n\n") {
		head, rest, _ := strings.Cut(record, "\n")
		labels, _, _ := strings.Cut(rest, "\n")
		if label != "" && !strings.Contains(labels, strconv.Quote(label)) {
			continue
		}
		countText, addresses, _ := strings.Cut(head, " @")
		count, err := strconv.Atoi(countText)
		if err != nil {
			return census{others: 1} // what can't be read is no proof of a deadlock
		}
		c.add(count, functions(addresses))
	}
	return c
}

// functions names the frames of a stack, innermost first, and spells those of the library without the module's path.
func functions(addresses string) (names []string) {
	var stack []uintptr
	for address := range strings.FieldsSeq(addresses) {
		pc, _ := strconv.ParseUint(address, 0, 64) // one that can't be read has no name, and counts as the program's
		stack = append(stack, uintptr(pc))
	}
	frames := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if name, ours := caller.InLibrary(frame); ours {
			frame.Function = library + name
		}
		names = append(names, frame.Function)
	}
	return names
}

const library = "oriel:"

var (
	// plumbing is the packages that Oriel's own goroutines run in, besides its own.
	plumbing = []string{
		library, "runtime.", "runtime/", "internal/", "syscall.", "os.", "net.", "io.", "bufio.", "sync.", "time.", "context.",
		"golang.org/x/sys/", "github.com/ebitengine/purego", "reflect.",
	}
	// bystanders are functions in which a goroutine starts nothing that a wait could be waiting for.
	bystanders = []string{
		library + "internal/wait.(*Waiter).progress", library + "backend/internal/deadlock.takeCensus", "os/signal.loop",
		"runtime/pprof.profileWriter",
		library + "shmembridge.(*grid).awaitBlocks", library + "shmembridge.(*grid).awaitBarrier", library + "shmembridge.(*grid).awaitLock",
	}
	// idle is what the innermost frame of a goroutine begins with, if that one is blocked.
	idle = []string{"runtime.gopark", "runtime.cgocall", "syscall.", "internal/runtime/syscall", "golang.org/x/sys/"}
)

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// awaitsTests reports whether a goroutine is parked by package testing, as it is if a test is a rank.
func awaitsTests(stack []string) bool {
	i := slices.IndexFunc(stack, func(name string) bool { return !hasPrefix(name, "runtime.") })
	return i > 0 && stack[0] == "runtime.gopark" && hasPrefix(stack[i], "testing.")
}

// add counts goroutines with one stack. Whatever is not known to be Oriel's is the program's.
func (c *census) add(count int, stack []string) {
	switch {
	case slices.Contains(stack, library+"internal/wait.(*Waiter).sleep"):
		c.asleep += count
	case slices.ContainsFunc(stack, func(name string) bool { return slices.Contains(bystanders, name) }), awaitsTests(stack):
	case slices.ContainsFunc(stack, func(name string) bool { return !hasPrefix(name, plumbing...) || name == "runtime.main" }),
		!slices.ContainsFunc(stack, func(name string) bool { return hasPrefix(name, library) }):
		c.others += count
	case !hasPrefix(stack[0], idle...):
		c.working += count
	}
}
