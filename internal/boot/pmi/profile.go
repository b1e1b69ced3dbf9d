package pmi

// Oriel's launcher takes the ranks' profiles in two requests:
//
//	cmd=profile_dir kind=KIND dir=BYTES            answered by profile_dir_result, with an error as in allgather_result
//	cmd=profile piece=BYTES                        any number of these, and then
//	cmd=profile kind=KIND last=BOOL piece=BYTES    which has the final piece, and says what they were

import (
	"encoding/base64"
	"strconv"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Profile is a kind of profile.
type Profile string

// The kinds.
const (
	Record     Profile = "record" // a profile.Record
	CPUProfile Profile = "cpu"    // for pprof
)

// MaxPiece is the most bytes that fit in a line, with room for its other words.
const MaxPiece = 3000

// SendProfile sends the pieces of a profile. It builds their lines in one buffer, since a short job would notice the pages that Send touches.
func (c *Conn) SendProfile(kind Profile, data []byte, last bool) error {
	line := make([]byte, 0, MaxLine)
	send := func(start string, piece []byte) error {
		line = base64.RawStdEncoding.AppendEncode(append(line[:0], start...), piece)
		_, err := c.Write(append(line, '\n'))
		return err
	}
	for ; len(data) > MaxPiece; data = data[MaxPiece:] {
		if err := send("cmd=profile piece=", data[:MaxPiece]); err != nil {
			return err
		}
	}
	return send("cmd=profile kind="+string(kind)+" last="+strconv.FormatBool(last)+" piece=", data)
}

// CheckDir refuses a directory whose name would not fit in a line.
func CheckDir(dir string) error {
	if len(dir) > MaxPiece {
		return errs.New(errs.Arg, "the name of the profile's directory has %d bytes; it can have %d", len(dir), MaxPiece)
	}
	return nil
}
