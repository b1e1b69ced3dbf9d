package launch

import (
	"io"
	"os"
	"slices"
	"strconv"
)

// start starts one rank.
func (j *job) start(rank int) error {
	var files []*os.File // the rank's descriptors 0, 1, 2 and perhaps 3
	defer func() {
		for _, f := range files {
			if io.Reader(f) != j.Stdin {
				_ = f.Close()
			}
		}
	}()
	stdin, err := j.input(rank)
	if err != nil {
		return err
	}
	files = append(files, stdin)
	for _, to := range []*sink{j.console.stdout, j.console.stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		files = append(files, w)
		from := &source{File: r}
		j.outputs = append(j.outputs, from)
		j.copying.Go(func() { copyLines(to, from, rank) })
	}
	socket, pmiEnv, err := j.server.connect(rank)
	if err != nil {
		return err
	}
	if socket != nil {
		files = append(files, socket)
	}
	env := slices.Concat(j.Env, pmiEnv, []string{"PMI_RANK=" + strconv.Itoa(rank), "PMI_SIZE=" + strconv.Itoa(j.Ranks)})
	return j.procs.start(j.Path, append([]string{j.name}, j.Args...), env, files)
}

// input is a rank's standard input. Rank 0 gets the launcher's own file where it
// can, so that nothing is read that the program didn't ask for.
func (j *job) input(rank int) (*os.File, error) {
	if rank != 0 || j.Stdin == nil {
		return os.Open(os.DevNull)
	}
	from := j.Stdin
	if file, ok := from.(*os.File); ok {
		if from = terminalReader(file, j.over); from == nil {
			return file, nil
		}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer w.Close()
		_, _ = io.Copy(w, from) // rank 0 need not read it all
	}()
	return r, nil
}
