//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// findLauncher looks in the user's cache, where CI puts it, and under Debian's name.
func findLauncher(t *testing.T, project string) string {
	cache, _ := os.UserCacheDir()
	program := map[string]string{"mpich": "mpiexec", "openmpi": "mpirun"}[project]
	for _, name := range []string{filepath.Join(cache, "oriel-peers", project, "bin", program), program + "." + project} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	require.NotEqual(t, "true", os.Getenv("CI"), "%s is not installed", project)
	t.Skipf("%s is not installed", project)
	return ""
}

func checkExample(t *testing.T, j *job) {
	j.succeeds()
	for line, times := range map[string]int{
		`rank 1 get \[11 11\]`: 1, `rank 1 get \[1 1\]`: 1, `rank 2 get \[2 2\]`: 2, `rank 3 get \[3 3\]`: 2,
	} {
		assert.Len(t, j.lines(line), times, "%s in:\n%s", line, j)
	}
}

func TestRealLaunchers(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"mpich":   {"-n", "4"},
		"openmpi": {"--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "4"},
	} {
		start := func(t *testing.T, env []string, program ...string) *job {
			j := newJob(t)
			j.spawn(append(env, programMarker+"=1"), slices.Concat([]string{findLauncher(t, name)}, flags, program)...)
			return j
		}
		inParallel(t, name+"/example", func(t *testing.T) { checkExample(t, start(t, nil, built(t, "mpi3_rma"))) })
		inParallel(t, name+"/two hosts", func(t *testing.T) {
			hosts := ranktest.NewNetwork(t).Spread(4, "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}")
			var env []string
			if name == "openmpi" { // as mpirun has it for a job on two nodes
				env, hosts = []string{"ORIEL_ADDR=10.77.0.1:7400", "ORIEL_TOKEN=" + token}, append(hosts, "env", "OMPI_COMM_WORLD_LOCAL_SIZE=2")
			}
			checkExample(t, start(t, env, append(hosts, built(t, "mpi3_rma"))...))
		})
		inParallel(t, name+"/abort", func(t *testing.T) {
			j := start(t, nil, append([]string{self, "fail"}, failure("abort", "lock", 2)...)...)
			assert.Equal(t, []int{7}, j.wait(), "%s", j)
			assert.Equal(t, "rank 2 failed: it called Abort(7)", j.message())
		})
		inParallel(t, name+"/kill", func(t *testing.T) {
			j := start(t, nil, append([]string{self, "fail"}, failure("kill", "barrier", 1)...)...)
			assert.NotContains(t, j.wait(), 0, "%s", j)
		})
	}
}

func TestDocsListEveryVariable(t *testing.T) {
	var want, got []string
	for _, s := range config.Settings() {
		want = append(want, s.Name+" "+s.Default)
	}
	for line := range strings.Lines(string(mpi.Must(os.ReadFile(filepath.Join(checkout, "docs/running.md"))))) {
		if cells := strings.Split(line, "|"); strings.HasPrefix(line, "| `ORIEL_") {
			got = append(got, strings.Trim(cells[1], " `")+" "+strings.Trim(cells[2], " `"))
		}
	}
	assert.ElementsMatch(t, want, got)
}

// user is a shell in an empty folder outside the checkout. It has a module cache
// of its own, filled from this machine's, and git may open nothing but files.
type user struct {
	t   *testing.T
	dir string
	env []string
}

func newUser(t *testing.T) user {
	u := user{t: t, dir: t.TempDir()}
	u.env = []string{
		"HOME=" + u.dir, "XDG_CONFIG_HOME=", "GOPATH=" + u.dir + "/go", "GOMODCACHE=", "GOBIN=", "GOWORK=off", "GOSUMDB=off", "GOTOOLCHAIN=local",
		"GOPROXY=file://" + u.run("go env GOMODCACHE") + "/cache/download", "GOCACHE=" + u.run("go env GOCACHE"),
		"GOFLAGS=-modcacherw -ldflags=-s '" + unoptimised + "'", "GIT_ALLOW_PROTOCOL=file", "PATH=" + u.dir + "/go/bin:" + os.Getenv("PATH"),
		"CHECKOUT=" + mpi.Must(filepath.Abs(checkout)),
	}
	// The repository is the files as they are now.
	u.run(`go telemetry off && mkdir origin && cd origin && git init -q -b main
		(cd "$CHECKOUT" && find . -name go.mod -o -name go.sum -o -name '*.[sh]' -o -name 'page.*' -o -name '*.go' ! -name '*_test.go' | tar -cT -) | tar -x
		git add . && git -c user.name=test -c user.email= commit -q -m Oriel`)
	return u
}

func (u user) start(script string) *job {
	j := newJob(u.t)
	j.spawn(u.env, "sh", "-ec", `cd "$0"; `+script, u.dir)
	j.running.Wait() // a first build may take longer than any job
	return j
}

func (u user) run(script string) string {
	j := u.start(script)
	j.succeeds()
	return strings.TrimSpace(j.String())
}

// The two ways take turns, so that the second finds Oriel's dependencies built.
func TestNewUser(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for name, script := range map[string]string{
		"from a clone": `
			git clone -q ../origin oriel
			go -C oriel install ./cmd/oriel
			cd hello
			go mod init hello
			go mod edit -require github.com/oriel-rma/oriel@v0.0.0 -replace github.com/oriel-rma/oriel=../oriel
			go mod tidy
			oriel run -n 4 .`,
		"from a git URL": `
			export GOPRIVATE=github.com/oriel-rma/oriel GIT_CONFIG_COUNT=1
			export GIT_CONFIG_KEY_0="url.file://$HOME/origin.insteadOf" GIT_CONFIG_VALUE_0=https://github.com/oriel-rma/oriel
			go install github.com/oriel-rma/oriel/cmd/oriel@latest
			cd hello
			go mod init hello
			go mod tidy
			oriel run -n 4 .`,
	} {
		t.Log(name)
		u.run("rm -rf go/bin work && mkdir -p work/hello && cp origin/examples/mpi3_rma/main.go work/hello")
		checkExample(t, u.start("cd work"+script))
	}
}
