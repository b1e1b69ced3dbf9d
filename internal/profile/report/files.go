// Package report turns the records of a job's ranks into summary.txt, index.html and trace.json.
//
// Every program links this package, so it uses no templates, whose reflection would keep the
// linker from dropping unused methods. The page is a static file that draws itself from JSON.
package report

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/profile"
)

const summaryFile, pageFile, traceFile = "summary.txt", "index.html", "trace.json"

// Job is what has been gathered of a job.
type Job struct {
	Size    int
	Records []*profile.Record // in any order, and perhaps not of every rank
	Failure string            // the launcher's account, if the job has failed

	id string // tells Pool's jobs apart
}

// Write replaces the three files in dir.
func (j Job) Write(dir string) error {
	a := analyse(j)
	return cmp.Or(replace(dir, summaryFile, a.writeSummary), replace(dir, pageFile, a.writePage), replace(dir, traceFile, a.writeTrace))
}

// WriteCPUProfile replaces a rank's file in dir.
func WriteCPUProfile(dir string, rank int, data []byte) error {
	return replace(dir, fmt.Sprintf("rank-%d.pprof", rank), contents(data))
}

func contents(data []byte) func(*bufio.Writer) {
	return func(w *bufio.Writer) { _, _ = w.Write(data) } // Flush returns the error
}

// CheckDirs makes the directories that are missing, and says why a profile could not be written into one. It passes over empty names.
func CheckDirs(dirs ...string) (err error) {
	for _, dir := range dirs {
		if dir != "" && err == nil {
			err = checkDir(dir)
		}
	}
	return err
}

func checkDir(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return cannotWrite(dir, err)
	}
	for _, name := range []string{summaryFile, pageFile, traceFile} {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.IsDir() {
			return cannotWrite(dir, fmt.Errorf("%s is a directory", name))
		}
	}
	file, err := createDraft(dir)
	if err == nil {
		err = cmp.Or(file.Close(), os.Remove(file.Name()))
	}
	return cannotWrite(dir, err)
}

func cannotWrite(dir string, err error) error {
	if err == nil {
		return nil
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err // its path may be that of a draft
	}
	return errs.Wrap(errs.Arg, err, "cannot write a profile into %q: %v", dir, err)
}

// createDraft is os.CreateTemp, except that the file gets the usual permissions.
func createDraft(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, fmt.Sprintf(".oriel-%016x", rand.Uint64())), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// writers lets the files share a buffer, whose pages cost more to touch for the first time than to fill.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

// replace never leaves half a file, even if jobs share dir.
func replace(dir, name string, write func(*bufio.Writer)) error {
	file, err := createDraft(dir)
	if err != nil {
		return cannotWrite(dir, err)
	}
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(file)
	write(w)
	if err = cmp.Or(w.Flush(), file.Close()); err == nil {
		_ = os.Remove(filepath.Join(dir, name)) // or ext4 would start to write the new file to its disk, which takes longer than all the rest
		err = os.Rename(file.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return cannotWrite(dir, err)
}
