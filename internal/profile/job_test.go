package profile_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// profile is the files that a job has left, and the data of its page.
type profile struct {
	dir, summary string

	Findings []struct{ Problem, Advice string }
	Notes    []string
	Engines  []string
	Cells    [][4]int
	Sizes    []int
	Sites    []struct {
		Call, Where                 string
		Calls, Bytes, Time, Waiting int
	}
}

// profiled runs program in every mode, and then checks its profile.
func profiled(t *testing.T, n int, program func(*mpi.Comm), check func(*testing.T, ranktest.Mode, profile), opts ...ranktest.Option) {
	ranktest.Each(t, n, func(t *testing.T, mode ranktest.Mode) {
		if mode.Processes { // goroutines take their variables from this process
			t.Parallel()
		}
		dir := os.Getenv("ORIEL_PROFILE")
		if dir == "" { // a rank would leave its own behind
			dir = t.TempDir()
		}
		result := ranktest.Job(t, mode, n, func(world *mpi.Comm) error {
			world.SetErrhandler(mpi.ErrorsAreFatal)
			program(world)
			return nil
		}, append([]ranktest.Option{ranktest.Env("ORIEL_PROFILE=" + dir)}, opts...)...)
		require.NoError(t, result.Err)
		require.Zero(t, result.Status, result.Output)
		check(t, mode, read(t, dir))
	}, opts...)
}

func readFile(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func read(t *testing.T, dir string) profile {
	p := profile{dir: dir, summary: readFile(t, dir, "summary.txt")}
	data := regexp.MustCompile(`id="data">(.*)</script>`).FindStringSubmatch(readFile(t, dir, "index.html"))
	require.NoError(t, json.Unmarshal([]byte(data[1]), &p))
	return p
}

// line is the place in a test's file of the line that ends in a comment with the mark.
func line(t *testing.T, file, mark string) string {
	before, _, found := strings.Cut(readFile(t, file), "// "+mark+"\n")
	require.True(t, found, mark)
	return fmt.Sprintf("%s:%d", file, strings.Count(before, "\n")+1)
}
