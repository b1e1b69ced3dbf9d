//go:build unix

package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/kernel"
)

func TestMain(m *testing.M) {
	if os.Getenv("ORIEL_TEST_COMMAND") != "" {
		main()
	}
	m.Run()
}

type result struct {
	status         int
	stdout, stderr string
}

// oriel runs this binary as the command. Lines of stdout come back sorted.
func oriel(t *testing.T, args ...string) result {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	self, err := os.Executable()
	require.NoError(t, err)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), "ORIEL_TEST_COMMAND=1", "GORACE=atexit_sleep_ms=0")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("input\n"), &stdout, &stderr
	_ = cmd.Run()
	return result{cmd.ProcessState.ExitCode(), strings.Join(slices.Sorted(strings.Lines(stdout.String())), ""), stderr.String()}
}

func TestRunTakesTheHabitsOfMpiexec(t *testing.T) {
	t.Setenv("ORIEL_NP", "1")
	t.Setenv("WORD", "old")
	for line, want := range map[string]string{
		"echo a":                  "a\n",
		"-n 2 echo a -np 3 -h":    "a -np 3 -h\na -np 3 -h\n",
		"-np 2 -- echo a":         "a\na\n",
		"-n2 --tag-output echo a": "[0] a\n[1] a\n",
		"--np=2 cat":              "input\n",
		"-x WORD printenv WORD":   "old\n",
		"-x WORD=a,b=c -xB=1 -np 1 printenv WORD B":                          "1\na,b=c\n",
		"--oversubscribe --allow-run-as-root -timeout 60 -tag-output echo a": "[0] a\n",
	} {
		assert.Equal(t, result{stdout: want}, oriel(t, strings.Fields("run "+line)...), line)
	}
}

func TestColonAndRanksStartAnotherProgram(t *testing.T) {
	t.Setenv("ORIEL_NP", "1")
	for line, want := range map[string]string{
		"--tag-output -n 1 echo a : -n 2 echo b":                    "[0] a\n[1] b\n[2] b\n",
		"-n 1 -x A=1 printenv A : -np 1 -x A=2 printenv A PMI_SIZE": "1\n2\n2\n",
		"-n1 echo a : -n1 echo b : -n 1 -- echo c : -n 1 d":         "a\nb\nc : -n 1 d\n",
		"echo a : b : -x :":  "a : b : -x :\n",
		"-- echo a : -n 2 b": "a : -n 2 b\n",
		"echo a -- : -n 2 b": "a -- : -n 2 b\n",
	} {
		assert.Equal(t, result{stdout: want}, oriel(t, strings.Fields("run "+line)...), line)
	}
	const askNumber = `echo cmd=get_appnum >&3; read -r reply <&3; echo $PMI_RANK ${reply##* }`
	assert.Equal(t, result{stdout: "0 appnum=0\n1 appnum=1\n"},
		oriel(t, "run", "-n", "1", "sh", "-c", askNumber, ":", "-n", "1", "sh", "-c", askNumber))
	r := oriel(t, strings.Fields("run -n 1 echo started : -n 1 ./absent")...)
	assert.Equal(t, result{status: 127, stderr: r.stderr}, r)
}

func TestRunGivesTheJobsStatus(t *testing.T) {
	assert.Equal(t, result{3, "", "oriel: rank 1 exited with status 3\n"},
		oriel(t, "run", "-n", "2", "sh", "-c", "exit $((3*PMI_RANK))"))
	assert.Equal(t, result{124, "", "oriel: the job was stopped at its timeout of 200ms\n"},
		oriel(t, "run", "-n", "2", "--timeout", "0.2", "sh", "-c", "ulimit -c 0; exec sleep 100"))
	assert.Equal(t, 127, oriel(t, "run", "./absent").status)
}

func TestMistakesListWhatIsValid(t *testing.T) {
	for line, want := range map[string][]string{
		"":                                       {"oriel run", "oriel info"},
		"rnu":                                    {`"rnu"`, "run, info, version and help"},
		"info x":                                 {"takes no arguments"},
		"run":                                    {"needs a program"},
		"run -n":                                 {"needs an argument"},
		"run --tag true":                         {"unknown flag: --tag", "--tag-output", "--timeout"},
		"run -npp 2 true":                        {"unknown flag: --npp", "-n, --np"},
		"run -n two true":                        {`"two"`, "1 to 4096"},
		"run -n 0 true":                          {"1 to 4096"},
		"run --timeout soon true":                {`"soon"`, "90s"},
		"run --grace soon true":                  {`--grace "soon"`, "90s"},
		"run --bind socket true":                 {`"socket"`, "core, numa or none"},
		"run true : -n 2 true":                   {"needs its own -n"},
		"run -n 1 true : -n 2":                   {"needs a program"},
		"run -n 1 true : -n 0 true":              {"1 to 4096"},
		"run -n 1 true : -n 1 --tag-output true": {"--tag-output", "before the first program"},
		"run --ssh false --hosts a;b true":       {`"a;b" is not a host`},
		"run --ssh false --hosts=-v true":        {`"-v" is not a host`},
		"run --ssh false --hostfile ./absent true": {"--hostfile ./absent"},
		"run --ssh false -H a -f b true":           {"not both"},
		"run --profile= true":                      {"--profile needs a directory"},
		"run --profile main.go true":               {`cannot write a profile into "main.go": not a directory`},
		"run --cpuprofile main.go/a true":          {`cannot write a profile into "main.go/a"`},
		"run -x =1 true":                           {"NAME=VALUE"},
		"run -x ORIEL_ENGINE=udp true":             {`"udp"`, "auto, direct, copy, tcp or fabric"},
	} {
		r := oriel(t, strings.Fields(line)...)
		assert.Equal(t, statusUsage, r.status, line)
		for _, text := range want {
			assert.Contains(t, r.stderr, text, line)
		}
	}
}

func TestHelpAndVersion(t *testing.T) {
	for line, want := range map[string]string{
		"help": "oriel info", "help run": "--tag-output", "run -h": "--tag-output", "version": version(),
	} {
		r := oriel(t, strings.Fields(line)...)
		assert.Zero(t, r.status, line)
		assert.Contains(t, r.stdout, want, line)
	}
}

func TestRunBuildsGoSource(t *testing.T) {
	scratch := t.TempDir()
	t.Chdir(t.TempDir())
	t.Setenv("TMPDIR", scratch)
	for name, text := range map[string]string{
		"go.mod":        "module example.com/m\n\ngo 1.26\n",
		"hello/main.go": `package main; import "os"; func main() { os.Stdout.WriteString(os.Args[1] + "\n") }`,
		"bad/main.go":   "package main; func main() { oops }",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	for _, program := range []string{"./hello", "hello", "hello/main.go", "example.com/m/hello"} {
		assert.Equal(t, result{stdout: "hi\nhi\n"}, oriel(t, "run", "-n", "2", program, "hi"), program)
	}
	assert.Equal(t, result{stdout: "a\nb\n"}, oriel(t, strings.Fields("run -n 1 ./hello a : -n 1 hello/main.go b")...))
	if runtime.GOOS == "linux" {
		assert.Equal(t, result{stdout: "hi\n"}, oriel(t, "run", "--hosts", "localhost", "./hello", "hi"))
	}
	r := oriel(t, "run", "-n", "2", "./bad")
	assert.Equal(t, statusFailed, r.status)
	assert.Contains(t, r.stderr, "undefined: oops")
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestInfo(t *testing.T) {
	t.Setenv("ORIEL_TOKEN", "sesame")
	t.Setenv("ORIEL_WAIT", "sleep")
	t.Setenv("ORIEL_WIAT", "sleep")
	r := oriel(t, "info")
	assert.Zero(t, r.status)
	assert.Contains(t, r.stdout, version())
	for _, pattern := range []string{
		"SIMD: " + kernel.Level(), `direct +available`, `fabric +\w+ +\S`,
		`ORIEL_WAIT +sleep`, `ORIEL_TOKEN +\(hidden\)`, `ORIEL_WIAT +\(ignored\)`,
	} {
		assert.Regexp(t, pattern, r.stdout)
	}
	assert.NotContains(t, r.stdout, "sesame")

	t.Setenv("ORIEL_WAIT", "spin")
	r = oriel(t, "info")
	assert.Equal(t, statusUsage, r.status)
	assert.Contains(t, r.stderr, "auto or sleep")
}
