package launch

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/profile/report"
)

const largestProfile = 1 << 28

// profiles takes what the ranks record, and writes it on the launcher's host. Ranks send their
// records now and then as they run, so there is one even of a rank that is killed.
type profiles struct {
	size     int
	writable []string // when the job began
	writing  sync.WaitGroup

	mu       sync.Mutex
	dirs     map[pmi.Profile]string
	pieces   map[int][]byte // of each rank's next profile
	records  [][]byte       // by rank; nil unless there is a report to write
	finished int            // the ranks that have sent their last record
	err      error
}

func newProfiles(size int, writable []string) *profiles {
	return &profiles{size: size, writable: writable, dirs: map[pmi.Profile]string{}, pieces: map[int][]byte{}}
}

func (p *profiles) open(request pmi.Line) (reply string, err error) {
	dir, err := request.Bytes("dir")
	if err != nil {
		return "", err
	}
	kind := pmi.Profile(request.Get("kind"))
	if err := p.check(kind, string(dir)); err != nil {
		why := []byte(errs.Detail(err))
		return fmt.Sprintf("cmd=profile_dir_result rc=%d why=%s", errs.ClassOf(err), pmi.Encode(why[:min(len(why), pmi.MaxPiece)])), nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dirs[kind] = string(dir); kind == pmi.Record {
		p.records, p.finished = make([][]byte, p.size), 0
	}
	return "cmd=profile_dir_result rc=0", nil
}

// check trusts the launcher's caller only for the ranks' first program, since that may have changed the directory.
func (p *profiles) check(kind pmi.Profile, dir string) error {
	p.mu.Lock()
	first := p.dirs[kind] == ""
	p.mu.Unlock()
	if first && slices.Contains(p.writable, dir) {
		return nil
	}
	return report.CheckDirs(dir)
}

func (p *profiles) take(rank int, request pmi.Line) error {
	piece, err := request.Bytes("piece")
	p.mu.Lock()
	defer p.mu.Unlock()
	data := append(p.pieces[rank], piece...)
	if err != nil || len(data) > largestProfile {
		return pmi.ErrProtocol
	}
	delete(p.pieces, rank)
	switch kind := pmi.Profile(request.Get("kind")); {
	case kind == "":
		p.pieces[rank] = data
	case kind == pmi.CPUProfile && p.dirs[kind] != "":
		p.err = cmp.Or(p.err, report.WriteCPUProfile(p.dirs[kind], rank, data))
	case kind == pmi.Record && p.records != nil:
		if p.records[rank] = data; request.Get("last") == "true" {
			p.finished++
		}
		if p.finished == p.size { // the ranks need not wait, and their program may go on for long after Finalize
			p.write("")
		}
	}
	return nil
}

// write starts to write the report.
func (p *profiles) write(failure string) {
	records, dir := p.records, p.dirs[pmi.Record]
	p.records = nil
	p.writing.Go(func() {
		job := report.Job{Size: p.size, Failure: failure}
		for _, record := range records {
			job.Records = append(job.Records, profile.Decode(record)...)
		}
		err := job.Write(dir)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.err = cmp.Or(p.err, err)
	})
}

// close follows the last request. It writes the report of a job that has ended with some ranks short of Finalize,
// and returns the first error in writing any profile.
func (p *profiles) close(status int, message string) error {
	p.writing.Wait() // for that of an earlier program of the same ranks
	if status != 0 {
		message = cmp.Or(message, fmt.Sprint("it ended with status ", status))
	}
	if p.records != nil {
		p.write(message)
	}
	p.writing.Wait()
	return p.err
}
