package launch

import (
	"bytes"
	"io"
	"os"
	"reflect"
	"strconv"
	"sync"
	"time"
)

const (
	promptTime = 50 * time.Millisecond // an unfinished line shows after this long
	holdTime   = 2 * time.Second       // and may then keep other ranks' lines waiting this long
	longLine   = 64 << 10              // more of a line than this is passed on as it comes
)

// console is the launcher's standard output and error.
type console struct {
	stdout, stderr *sink      // one sink if they lead to one place
	broken         chan error // the first failure to write
}

func newConsole(s Spec) *console {
	c := &console{broken: make(chan error, 1)}
	newSink := func(w io.Writer) *sink {
		if w == nil {
			w = io.Discard
		}
		k := &sink{w: w, tag: s.TagOutput, broken: c.broken}
		k.released.L = &k.mu
		return k
	}
	c.stdout = newSink(s.Stdout)
	c.stderr = c.stdout
	if !samePlace(s.Stdout, s.Stderr) {
		c.stderr = newSink(s.Stderr)
	}
	return c
}

func samePlace(a, b io.Writer) bool {
	fileA, okA := a.(*os.File)
	fileB, okB := b.(*os.File)
	if !okA || !okB {
		return reflect.ValueOf(a).Comparable() && a == b
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// say writes a line of the launcher's own.
func (c *console) say(line string) { c.stderr.write(&author{rank: nobody}, []byte(line+"\n"), true) }

// author is one stream of one rank.
type author struct {
	rank int
	cut  bool // its current line has been ended for it; guarded by the sink's lock
}

// sink is a writer that the ranks share.
//
// No line holds text of two authors. One that leaves a line open holds the sink,
// and others wait for its newline. It may be waiting for them in turn, so the hold
// runs out; the next writer then ends the open line for it.
type sink struct {
	w      io.Writer
	tag    bool
	broken chan<- error

	mu        sync.Mutex
	released  sync.Cond
	open      bool    // the last byte written was no newline
	holder    *author // who wrote that byte
	heldUntil time.Time
	failed    bool
}

// write writes an author's text. If another holds the sink, it waits or gives up.
func (k *sink) write(by *author, text []byte, wait bool) (written bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.open && k.holder != by && !k.holder.cut && time.Now().Before(k.heldUntil) {
		if !wait {
			return false
		}
		expiry := time.AfterFunc(time.Until(k.heldUntil), k.wake)
		k.released.Wait()
		expiry.Stop()
	}
	if k.open && k.holder != by {
		k.emit([]byte{'\n'})
		k.holder.cut = true
	}
	// A trickle, such as a progress bar, gets one hold for each line.
	endsLine := bytes.IndexByte(text, '\n') >= 0
	renew := !k.open || endsLine || len(text) >= longLine
	k.emit(k.tagged(by.rank, text))
	k.holder, by.cut = by, by.cut && !endsLine
	if !k.open {
		k.released.Broadcast()
	} else if renew {
		k.heldUntil = time.Now().Add(holdTime)
	}
	return true
}

func (k *sink) wake() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.released.Broadcast()
}

// leave gives up the hold of an author that will write no more.
func (k *sink) leave(by *author) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.holder == by {
		k.heldUntil = time.Time{}
		k.released.Broadcast()
	}
}

func (k *sink) tagged(rank int, text []byte) []byte {
	if !k.tag || rank == nobody {
		return text
	}
	var out []byte
	tag := "[" + strconv.Itoa(rank) + "] "
	for line := range bytes.Lines(text) {
		if len(out) > 0 || !k.open {
			out = append(out, tag...)
		}
		out = append(out, line...)
	}
	return out
}

func (k *sink) emit(text []byte) {
	k.open = text[len(text)-1] != '\n'
	if k.failed {
		return
	}
	if _, err := k.w.Write(text); err != nil {
		k.failed = true
		select {
		case k.broken <- err:
		default:
		}
	}
}

// lineWriter passes one stream of one rank to a sink, in whole lines where it can.
type lineWriter struct {
	to *sink
	by author

	mu     sync.Mutex
	rest   []byte      // the unfinished line, as far as it is unwritten
	prompt *time.Timer // pending while rest waits to be shown
}

func copyLines(to *sink, from io.ReadCloser, rank int) {
	defer from.Close()
	w := &lineWriter{to: to, by: author{rank: rank}}
	defer w.close()
	buffer := make([]byte, 1<<10)
	for {
		n, err := from.Read(buffer)
		w.add(buffer[:n])
		if err != nil {
			return
		}
		if n == len(buffer) && n < longLine { // most ranks say little, so start small
			buffer = make([]byte, 4*n)
		}
	}
}

func (w *lineWriter) add(text []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if end := bytes.LastIndexByte(text, '\n') + 1; end > 0 {
		w.rest, text = append(w.rest, text[:end]...), text[end:]
		w.flush(true)
	}
	w.rest = append(w.rest, text...)
	if len(w.rest) >= longLine {
		w.flush(true)
	}
	w.schedulePrompt()
}

func (w *lineWriter) flush(wait bool) {
	if w.prompt != nil {
		w.prompt.Stop()
		w.prompt = nil
	}
	if len(w.rest) > 0 && w.to.write(&w.by, w.rest, wait) {
		w.rest = w.rest[:0]
	}
}

func (w *lineWriter) schedulePrompt() {
	if len(w.rest) == 0 || w.prompt != nil {
		return
	}
	w.prompt = time.AfterFunc(promptTime, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.flush(false)
		w.schedulePrompt()
	})
}

func (w *lineWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flush(true)
	w.to.leave(&w.by)
}
