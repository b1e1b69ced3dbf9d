package boot

import "github.com/oriel-rma/oriel/internal/boot/pmi"

// Courier takes a rank's profiles to Oriel's launcher, which writes them where the user is, even if the job fails.
type Courier interface {
	// Open names the directory for a kind of profile, and says why the launcher can't write there. One rank calls it, during start-up.
	Open(kind pmi.Profile, dir string) error
	// Deliver replaces this rank's profile of a kind. Last says that no other will follow. Calls must not overlap.
	Deliver(kind pmi.Profile, data []byte, last bool)
}

func (s supervised) Courier() Courier {
	if !s.takesProfiles {
		return nil
	}
	return s
}

func (s supervised) Open(kind pmi.Profile, dir string) error {
	if err := pmi.CheckDir(dir); err != nil {
		return err
	}
	tell(s.conn, "cmd=profile_dir kind=%s dir=%s", kind, pmi.Encode([]byte(dir)))
	return s.await().err
}

// Deliver sets no deadline, because the launcher may be stopped for any time. If the connection breaks, the reader sees that too.
func (s supervised) Deliver(kind pmi.Profile, data []byte, last bool) {
	_ = s.conn.SendProfile(kind, data, last)
}
