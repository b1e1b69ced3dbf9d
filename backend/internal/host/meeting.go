package host

import "time"

// Meeting is what the processes of a host know when they come together.
type Meeting struct {
	Ranks           []int    // in the job, by index
	Self            int      // an index
	BootstrapSocket [16]byte // that of index 0, the host's leader
	Secret          []byte
	Deadline        time.Time
}
