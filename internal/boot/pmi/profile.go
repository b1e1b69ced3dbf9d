package pmi

// Oriel's launcher takes the ranks' profiles in two requests:
//
//	cmd=profile_dir kind=KIND dir=BYTES            answered by profile_dir_result, with an error as in allgather_result
//	cmd=profile piece=BYTES                        any number of these, and then
//	cmd=profile kind=KIND last=BOOL piece=BYTES    which has the final piece, and says what they were

import "github.com/oriel-rma/oriel/internal/errs"

// Profile is a kind of profile.
type Profile string

// The kinds.
const (
	Record     Profile = "record" // a profile.Record
	CPUProfile Profile = "cpu"    // for pprof
)

// MaxPiece is the most bytes that fit in a line, with room for its other words.
const MaxPiece = 3000

// CheckDir refuses a directory whose name would not fit in a line.
func CheckDir(dir string) error {
	if len(dir) > MaxPiece {
		return errs.New(errs.Arg, "the name of the profile's directory has %d bytes; it can have %d", len(dir), MaxPiece)
	}
	return nil
}
