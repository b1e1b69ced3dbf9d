package host

import "time"

// Peers is what the processes of a host know when they come together.
type Peers struct {
	Ranks           []int    // in the job, by index
	Self            int      // an index
	BootstrapSocket [16]byte // that of index 0, the host's leader
	Secret          []byte
	Deadline        time.Time
}
