package launch

import (
	"io"
	"syscall"

	"github.com/oriel-rma/oriel/internal/boot/pmi"
)

// Site is where a job's ranks run: this host, or the hosts of package remote.
// One goroutine calls its methods, and none of them waits for long.
type Site interface {
	// Layout is the number of ranks on each host, which takes consecutive ranks.
	Layout() []int
	// Start starts the next rank.
	Start(Command) (Streams, error)
	// Changed has a value when Reap may have something to report.
	Changed() <-chan struct{}
	// Reap reports the ranks that have ended since the last call.
	Reap(ended func(Exit))
	// Signal signals every rank, and the processes that it has started.
	Signal(syscall.Signal)
	// HasDescendants reports whether a rank may have left a process running.
	HasDescendants() bool
}

// Command is what one rank runs.
type Command struct {
	Rank   int
	Path   string
	Args   []string  // its name comes first
	Env    []string  // of two entries with one name, the last counts
	Stdin  io.Reader // nil is empty
	Socket bool      // the rank inherits a socket for PMI, and finds it by PMI_FD
}

// Streams are the launcher's ends of a rank's streams.
type Streams struct {
	Stdout, Stderr Source
	PMI            Source // nil unless the command asked for a socket
}

// Source is the launcher's end of a rank's pipe or socket.
type Source interface {
	pmi.Stream
	// Finish makes the source end when it runs dry, since a child of the rank may
	// keep the other end open for ever.
	Finish()
}

// Exit is how a rank ended.
type Exit struct {
	Rank   int
	Code   int
	Signal syscall.Signal // 0 unless one killed it
	Cause  string         // a whole message, if the rank did not end by itself: it never started, or its host was lost
}
