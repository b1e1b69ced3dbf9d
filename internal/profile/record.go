package profile

import "time"

// Record is what one rank has seen. Its times are from its own Start, and a rank in it is one of the job.
type Record struct {
	Identity
	Start   int64         // by the clock of its host, in nanoseconds since 1970
	Offsets []Offset      // only on the first rank of each host but rank 0's
	Elapsed time.Duration // until the record was made
	Waiting time.Duration // the part of that in which any goroutine waited for another rank
	Failure string        // the job's, if the rank knew of one

	Running, Queued time.Duration // of the process's threads, on a core and waiting for one; 0 if that is not known

	Sites []Site
	Peers []Peer
	Locks []LockUse
	Sizes []int64 // transfers of up to 1, 2, 4, 8 and so on bytes

	Trace    []Event
	Shortest time.Duration // the trace has been thinned to events this long, unless it is 0
}

// Identity is who a rank is.
type Identity struct {
	Program    string
	Rank, Size int
	Host       int  // the lowest rank there
	Crowded    bool // its host has more ranks than cores
}

// Offset says that at the time At, rank 0's clock was Ahead of this host's.
type Offset struct{ At, Ahead time.Duration }

// Place is a call of the library at a line of the program. The library's own goroutines have no line, and may have no call.
type Place struct {
	Call string
	File string
	Line int
}

// These stand for a rank and a site that are not known.
const (
	Nobody = -1
	NoSite = -1
)

// Site is all that a rank has done at one place.
type Site struct {
	Place
	Calls, Bytes    int64
	Moving, Waiting time.Duration
	Steps           [kinds]int64 // of each Kind; a call may take several

	Window   int   // the site that made the window which it uses most, or NoSite
	Indirect int64 // steps on an engine other than Direct
	Ordinary int64 // those of them that the heap's memory would have made direct

	LongWaits   int64 // those of a millisecond or more
	LongWaiting time.Duration
	Awaited     int // the rank that most of that was for, or Nobody

	Collectives []CollectiveUse
}

// Members tells apart the sets of ranks that a program is likely to use, in a few words however large they are.
type Members struct{ Size, First, Second, Last int }

// CollectiveUse is a site's collective calls among one set of ranks.
type CollectiveUse struct {
	Members
	Number  int64 // of its first among all of that set, which is the same on each member whatever line that calls from
	Calls   int64
	Waiting time.Duration
	Work    time.Duration // what the rank did between the set's previous call and each of these, without its waits
	Squares float64       // the sum of the squares of each of those times
}

// Peer is the bytes that a rank has moved to and from another, on one engine.
type Peer struct {
	Rank          int
	Engine        string
	Sent, Fetched int64
}

// EveryRank is the target of LockAll.
const EveryRank = -1

// LockUse is a site's epochs on one lock.
type LockUse struct {
	Site, Window     int // the latter is the site that made the window
	Target           int
	Exclusive        bool
	Blocked, Holding time.Duration
}
