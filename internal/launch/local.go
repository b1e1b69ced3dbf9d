package launch

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Local is this host as a Site. The goroutine that starts its ranks must stay locked
// to its thread until they are gone, for Linux kills them when that thread ends.
type Local struct {
	*processes
	ranks   int
	started int
	dir     string
	cpus    [][]int // of each rank; nil if ranks are not bound
	over    chan struct{}
}

// NewLocal prepares this host for that many ranks, which start in dir unless it is empty.
func NewLocal(ranks int, bind Binding, dir string) (*Local, error) {
	if err := CheckRanks(ranks); err != nil {
		return nil, err
	}
	cpus, err := bind.assign(ranks)
	if err != nil {
		return nil, err
	}
	return &Local{processes: newProcesses(ranks), ranks: ranks, dir: dir, cpus: cpus, over: make(chan struct{})}, nil
}

// Close stops watching the ranks, and reading the terminal for them.
func (l *Local) Close() {
	close(l.over)
	l.release()
}

// Layout is that of one host.
func (l *Local) Layout() []int { return []int{l.ranks} }

// Start starts the next rank.
func (l *Local) Start(c Command) (s Streams, err error) {
	var ours []Source
	var theirs []*os.File // the rank's descriptors 0, 1 and 2, and perhaps its socket
	defer func() {
		for _, f := range theirs {
			if io.Reader(f) != c.Stdin {
				_ = f.Close()
			}
		}
		for i := 0; err != nil && i < len(ours); i++ {
			_ = ours[i].Close()
		}
	}()
	stdin, err := l.input(c.Stdin)
	if err != nil {
		return s, err
	}
	theirs = append(theirs, stdin)
	pairs := []func() (ours, theirs *os.File, err error){os.Pipe, os.Pipe}
	if c.Socket {
		pairs = append(pairs, socketPair)
		c.Env = append(slices.Clip(c.Env), "PMI_FD="+strconv.Itoa(l.socketNumber()))
	}
	for _, pair := range pairs {
		near, far, err := pair()
		if err != nil {
			return s, err
		}
		ours, theirs = append(ours, &source{File: near}), append(theirs, far)
	}
	if s.Stdout, s.Stderr = ours[0], ours[1]; c.Socket {
		s.PMI = ours[2]
	}
	c.Env = withRaceHistory(lastOfEach(c.Env))
	start := func() error { return l.start(c, l.dir, theirs) }
	if l.cpus != nil {
		err = onCPUs(l.cpus[l.started], start)
	} else {
		err = start()
	}
	l.started++
	return s, err
}

// input is a rank's standard input. It is the launcher's own file where it can be,
// so that nothing is read that the program didn't ask for.
func (l *Local) input(from io.Reader) (*os.File, error) {
	if from == nil {
		return os.Open(os.DevNull)
	}
	from = Input(from, l.over)
	if file, ok := from.(*os.File); ok {
		return file, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer w.Close()
		_, _ = io.Copy(w, from) // the rank need not read it all
	}()
	return r, nil
}

// Input is stdin as the launcher may read it for a rank. The controlling terminal
// is read only in the foreground, and only until over is closed.
func Input(stdin io.Reader, over <-chan struct{}) io.Reader {
	if file, ok := stdin.(*os.File); ok {
		if terminal := terminalReader(file, over); terminal != nil {
			return terminal
		}
	}
	return stdin
}

// lastOfEach keeps the last of the entries of env that have one name.
func lastOfEach(env []string) []string {
	kept, seen := make([]string, 0, len(env)), make(map[string]bool, len(env))
	for _, entry := range slices.Backward(env) {
		name, _, _ := strings.Cut(entry, "=")
		if !seen[name] {
			kept = append(kept, entry)
		}
		seen[name] = name != "" // Windows has several entries that start with "="
	}
	slices.Reverse(kept)
	return kept
}
