package job

// The ranks' records come together in one of three ways:
//
//   - Under Run they are all in one process.
//   - Oriel's launcher takes each rank's, now and then and at its end, and writes the report.
//   - Under any other launcher rank 0 gathers them in Finalize. A job that has failed carries
//     no messages, so its ranks pool their records in the directory.

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/profile/report"
)

func recordOf(rt *backend.Runtime) *profile.Record {
	record := rt.Profile().Record()
	if f := rt.Failure(); f != nil && !f.Succeeded() {
		record.Failure = fmt.Sprintf("rank %d failed: %s", f.Rank, f.Cause)
	}
	return record
}

// recordAll is nil for a job without a profile.
func recordAll(runtimes []*backend.Runtime) (records []*profile.Record) {
	for _, rt := range runtimes {
		if rt.Profile() != nil {
			records = append(records, recordOf(rt))
		}
	}
	profile.AddSlowdown(records...)
	return records
}

func writeAll(dir string, records []*profile.Record) error {
	if records == nil {
		return nil
	}
	return report.Job{Size: len(records), Records: records}.Write(dir)
}

// profiles sees to those of a rank that is a process. A nil one does nothing.
type profiles struct {
	boot        boot.Job
	courier     boot.Courier // nil under another launcher
	dir, cpuDir string
	rt          *backend.Runtime

	mu       sync.Mutex
	cpu      *bytes.Buffer // nil unless the CPU is being profiled
	began    time.Time     // zero before the first update
	over     bool          // the last record has gone
	gathered []byte        // every rank's, on rank 0
	err      error
}

// openProfiles comes before the rank joins the others, so that no program starts if a directory can't be written.
func openProfiles(job boot.Job, cfg config.Config) (*profiles, error) {
	if cfg.Profile == "" && cfg.CPUProfile == "" {
		return nil, nil
	}
	p := &profiles{boot: job, courier: job.Courier()}
	var err error
	if p.dir, err = p.open(pmi.Record, cfg.Profile); err != nil {
		return nil, err
	}
	if p.cpuDir, err = p.open(pmi.CPUProfile, cfg.CPUProfile); err != nil || p.cpuDir == "" {
		return p, err
	}
	cpu := new(bytes.Buffer)
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return nil, errs.New(errs.Other, "ORIEL_CPUPROFILE is set, but %v", err)
	}
	p.cpu = cpu
	return p, nil
}

// open returns a name for dir that holds even if the program changes its own directory.
func (p *profiles) open(kind pmi.Profile, dir string) (string, error) {
	switch first := p.boot.Rank() == 0; {
	case dir == "", p.courier != nil && !first:
		return dir, nil
	case p.courier != nil:
		return dir, p.courier.Open(kind, dir)
	case first || kind == pmi.CPUProfile:
		return absolute(dir), report.CheckDirs(dir)
	}
	return absolute(dir), nil
}

// abandon is for a rank that could not start.
func (p *profiles) abandon() {
	if p != nil && p.cpu != nil {
		pprof.StopCPUProfile()
	}
}

func (p *profiles) follow(rt *backend.Runtime) {
	if p == nil {
		return
	}
	if p.rt = rt; p.dir != "" {
		rt.AtLastBarrier(p.finish)
	}
}

// update sends the launcher the record so far, unless the rank has only just begun, and says when to do so again.
func (p *profiles) update() <-chan time.Time {
	const soonest, latest, ranksPerUpdate = time.Second / 4, 10 * time.Second, 256
	if p == nil || p.dir == "" || p.courier == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.began.IsZero() {
		p.began = time.Now()
	} else if !p.over {
		p.courier.Deliver(pmi.Record, recordOf(p.rt).Encode(), false)
	}
	return time.After(min(max(time.Since(p.began)/4, soonest), latest) * time.Duration(1+p.boot.Size()/ranksPerUpdate))
}

// finish is called in Finalize, once every rank has come to it.
func (p *profiles) finish() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := recordOf(p.rt)
	profile.AddSlowdown(last)
	if record := last.Encode(); p.courier != nil {
		p.courier.Deliver(pmi.Record, record, true)
	} else {
		p.gathered, err = p.rt.GatherProfiles(record)
	}
	p.over = err == nil
	return err
}

// finalizing ends the CPU profile, while the launcher still listens.
func (p *profiles) finalizing() {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stopCPU()
	}
}

// write follows Finalize.
func (p *profiles) write() error {
	switch {
	case p == nil:
		return nil
	case p.gathered == nil:
		return p.err
	}
	return cmp.Or(p.err, report.Job{Size: p.boot.Size(), Records: profile.Decode(p.gathered)}.Write(p.dir))
}

// save is for a rank that may be about to end without Finalize.
func (p *profiles) save() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.dir == "" || p.over:
	case p.courier != nil:
		p.courier.Deliver(pmi.Record, recordOf(p.rt).Encode(), false)
	default:
		id := sha256.Sum256(append([]byte("profile"), p.boot.Secret()...))
		p.over, p.err = true, report.Pool(p.dir, hex.EncodeToString(id[:8]), recordOf(p.rt))
	}
	if p.stopCPU(); p.err != nil {
		fmt.Fprintln(os.Stderr, "oriel:", errs.Detail(p.err))
		p.err = nil
	}
}

func (p *profiles) stopCPU() {
	if p.cpu == nil {
		return
	}
	if pprof.StopCPUProfile(); p.courier != nil {
		p.courier.Deliver(pmi.CPUProfile, p.cpu.Bytes(), true)
	} else {
		p.err = cmp.Or(p.err, report.WriteCPUProfile(p.cpuDir, p.boot.Rank(), p.cpu.Bytes()))
	}
	p.cpu = nil
}

func absolute(dir string) string {
	path, _ := filepath.Abs(dir) // it fails only if the current directory has no name
	return cmp.Or(path, dir)
}
