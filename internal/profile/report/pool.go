package report

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/oriel-rma/oriel/internal/profile"
)

const (
	poolTime  = 300 * time.Millisecond // for the other ranks to learn of a failure, and to leave their records
	writeTime = 2 * time.Second        // for the first to write the report
	poolLook  = 5 * time.Millisecond
)

// Pool writes the report of a job that has failed, from the records of the ranks that share dir. Each calls it with the
// job's id, and leaves its record in a directory of that name. The rank that makes that directory writes the report.
//
// Most launchers kill every rank when one exits, so the others return only once it has.
func Pool(dir, id string, record *profile.Record) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return cannotWrite(dir, err)
	}
	pool := filepath.Join(dir, ".oriel-"+id)
	err := os.Mkdir(pool, 0o777)
	if errors.Is(err, fs.ErrExist) {
		name := strconv.Itoa(record.Rank)
		_ = replace(pool, name, contents(record.Encode())) // it fails if this rank is too late
		await(poolTime+writeTime, func() bool { return isWritten(dir, id) })
		_ = os.Remove(filepath.Join(pool, name))
		_ = os.Remove(pool) // this record may have kept the first rank from doing so
		return nil
	}
	if err != nil {
		return cannotWrite(dir, err)
	}
	defer os.RemoveAll(pool)
	if isWritten(dir, id) {
		return nil
	}
	var names []string
	await(poolTime, func() bool {
		names, _ = fs.Glob(os.DirFS(pool), "[0-9]*") // the pattern is valid
		return len(names) == record.Size-1
	})
	job := Job{Size: record.Size, Records: []*profile.Record{record}, id: id}
	for _, name := range names {
		data, _ := os.ReadFile(filepath.Join(pool, name)) // the report says which ranks it lacks
		job.Records = append(job.Records, profile.Decode(data)...)
	}
	return job.Write(dir)
}

// await polls, because ranks on different hosts have nothing but the directory in common.
func await(patience time.Duration, done func() bool) {
	for began := time.Now(); !done() && time.Since(began) < patience; {
		time.Sleep(poolLook)
	}
}

// isWritten looks at the file that is written last, which begins with the job's id.
func isWritten(dir, id string) bool {
	file, err := os.Open(filepath.Join(dir, traceFile))
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64))
	return bytes.Contains(head, []byte(id))
}
