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
	mostHeld   = 8 << 20               // bytes that may wait for an unfinished line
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
func (c *console) say(line string) { c.stderr.write(&author{rank: nobody}, []byte(line+"\n")) }

// author is one stream of one rank. The sink's lock guards it.
type author struct {
	rank int
	held []byte // its text that waits for another's line to end
	cut  bool   // its current line has been ended for it
	left bool   // it will write no more
}

// sink is a writer that the ranks share.
//
// No line holds text of two authors. One that leaves a line open holds the sink,
// and others' text waits in memory for its newline, so that their ranks go on: the
// holder may be waiting for them. The hold runs out after holdTime, or when memory
// does; the next text then ends the open line. Only for a long line, which is
// probably still arriving, does a full memory make the other ranks wait.
type sink struct {
	w      io.Writer
	tag    bool
	broken chan<- error

	mu        sync.Mutex
	released  sync.Cond
	open      int     // bytes written since the last newline
	holder    *author // who wrote last
	heldUntil time.Time
	expiry    *time.Timer // pending while text waits
	waiting   []*author   // those with held text, in the order that they came
	held      int         // the bytes of that text
	failed    bool
}

func (k *sink) write(by *author, text []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.held >= mostHeld && k.heldAgainst(by) {
		k.released.Wait()
	}
	if len(by.held) == 0 && !k.heldAgainst(by) {
		k.pass(by, text)
	} else {
		if len(by.held) == 0 {
			k.waiting = append(k.waiting, by)
		}
		by.held, k.held = append(by.held, text...), k.held+len(text)
	}
	k.release()
}

func (k *sink) heldAgainst(a *author) bool {
	return k.open > 0 && k.holder != a && !k.holder.cut && !k.holder.left &&
		(k.held < mostHeld || k.open >= longLine) && time.Now().Before(k.heldUntil)
}

// release passes on the held text that may go now, and sets a timer for the rest.
func (k *sink) release() {
	for len(k.waiting) > 0 && !k.heldAgainst(k.waiting[0]) {
		a := k.waiting[0]
		k.waiting, k.held = k.waiting[1:], k.held-len(a.held)
		k.pass(a, a.held)
		a.held = nil
		k.released.Broadcast()
	}
	if k.expiry != nil {
		k.expiry.Stop()
		k.expiry = nil
	}
	if len(k.waiting) > 0 {
		k.expiry = time.AfterFunc(time.Until(k.heldUntil), func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			k.release()
		})
	}
}

// pass writes an author's text now.
func (k *sink) pass(by *author, text []byte) {
	if k.open > 0 && k.holder != by {
		k.emit([]byte{'\n'})
		k.holder.cut = true
	}
	// A trickle, such as a progress bar, gets one hold for each line.
	endsLine := bytes.IndexByte(text, '\n') >= 0
	renew := k.open == 0 || endsLine || len(text) >= longLine
	k.emit(k.tagged(by.rank, text))
	k.holder, by.cut = by, by.cut && !endsLine
	if k.open > 0 && renew {
		k.heldUntil = time.Now().Add(holdTime)
	}
}

// leave gives up the hold of an author that will write no more.
func (k *sink) leave(by *author) {
	k.mu.Lock()
	defer k.mu.Unlock()
	by.left = true
	k.release()
}

func (k *sink) tagged(rank int, text []byte) []byte {
	if !k.tag || rank == nobody {
		return text
	}
	var out []byte
	tag := "[" + strconv.Itoa(rank) + "] "
	for line := range bytes.Lines(text) {
		if len(out) > 0 || k.open == 0 {
			out = append(out, tag...)
		}
		out = append(out, line...)
	}
	return out
}

func (k *sink) emit(text []byte) {
	k.open += len(text)
	if end := bytes.LastIndexByte(text, '\n'); end >= 0 {
		k.open = len(text) - end - 1
	}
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
		w.flush()
	}
	w.rest = append(w.rest, text...)
	if len(w.rest) >= longLine {
		w.flush()
	}
	if len(w.rest) > 0 && w.prompt == nil {
		var prompt *time.Timer
		prompt = time.AfterFunc(promptTime, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.prompt == prompt { // or else its line has gone while this waited for the lock
				w.flush()
			}
		})
		w.prompt = prompt
	}
}

func (w *lineWriter) flush() {
	if w.prompt != nil {
		w.prompt.Stop()
		w.prompt = nil
	}
	if len(w.rest) > 0 {
		w.to.write(&w.by, w.rest)
		w.rest = w.rest[:0]
	}
}

func (w *lineWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flush()
	w.to.leave(&w.by)
}
