package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

const (
	oriel   = "Oriel"
	openMPI = "Open MPI"
	mpich   = "MPICH"
)

// A library is Oriel or a peer, with its programs built.
type library struct {
	name, version string
	command       func(job) (command, error)
}

// A peer is an MPI library from conda-forge.
type peer struct {
	name, pkg string
	settings  func(job) (flags, env []string)
}

var peers = []peer{{openMPI, "openmpi", openMPISettings}, {mpich, "mpich", mpichSettings}}

func openMPISettings(j job) (flags, env []string) {
	flags = []string{"--oversubscribe"}
	env = []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}
	if j.tcp {
		flags = append(flags, strings.Fields(
			"--mca pml ob1 --mca osc rdma --mca btl self,tcp --mca btl_tcp_if_include lo --mca coll ^sm")...)
	}
	if j.subcommand == "shmem" {
		env = append(env, "UCX_TLS=self,sm") // OpenSHMEM runs on UCX; this keeps it to shared memory
	}
	return flags, env
}

func mpichSettings(j job) (flags, env []string) {
	if j.tcp {
		env = []string{"MPIR_CVAR_NOLOCAL=1", "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"}
	}
	return nil, env
}

// The C programs have a folder with no Go file, where the go tool leaves them alone.
//
//go:embed c
var sources embed.FS

// prepare makes the libraries ready to run from folder. Oriel is the first.
func prepare(ctx context.Context, folder string, alone bool, progress io.Writer) ([]library, error) {
	fmt.Fprintln(progress, "building for", oriel)
	ours, err := buildOriel(ctx, folder)
	if err != nil {
		return nil, err
	}
	libraries := []library{ours}
	if alone {
		return libraries, nil
	}

	if err := checkTools(ctx); err != nil {
		return nil, fmt.Errorf("%w\n(-alone runs Oriel without the peers)", err)
	}
	if err := os.CopyFS(folder, sources); err != nil {
		return nil, err
	}
	for _, p := range peers {
		prefix, err := p.install(ctx, progress)
		if err != nil {
			return nil, err
		}
		libraries = append(libraries, library{p.name, p.version(ctx, prefix), func(j job) (command, error) {
			return p.command(ctx, prefix, folder, j)
		}})
	}
	return libraries, nil
}

func buildOriel(ctx context.Context, folder string) (library, error) {
	program := filepath.Join(folder, "ranks.exe") // Windows needs the suffix, and others don't mind
	if _, err := output(ctx, "go", "build", "-o", program, "github.com/oriel-rma/oriel/bench/ranks"); err != nil {
		return library{}, err
	}
	return library{oriel, "(" + runtime.Version() + ")", func(j job) (command, error) {
		env := []string{"ORIEL_NP=" + strconv.Itoa(j.ranks)}
		if j.tcp {
			env = append(env, "ORIEL_ENGINE=tcp")
		}
		return command{args: append([]string{program}, j.args()...), env: env}, nil
	}}, nil
}

func checkTools(ctx context.Context) error {
	for _, tool := range []string{"cc", "unshare", "ip"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("running the peers takes Linux with cc, unshare and ip: %w", err)
		}
	}
	if _, _, err := (command{args: []string{"true"}, isolated: true}).run(ctx); err != nil {
		return fmt.Errorf("can't make a network namespace for the peers: %w", err)
	}
	return nil
}

// install returns the peer's prefix, and fills it first if need be.
func (p peer) install(ctx context.Context, progress io.Writer) (string, error) {
	root := os.Getenv("PEERS_DIR")
	if root == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set PEERS_DIR", err)
		}
		root = filepath.Join(cache, "oriel-peers")
	}
	prefix, err := filepath.Abs(filepath.Join(root, p.pkg))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(prefix, "bin", "mpiexec")); err == nil {
		return prefix, nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return "", fmt.Errorf("%s is not in %s, and there is no micromamba on PATH to install it: get micromamba, "+
			"set PEERS_DIR to a folder that holds the prefixes openmpi and mpich, or use -alone", p.name, prefix)
	}
	fmt.Fprintf(progress, "installing %s in %s\n", p.name, prefix)
	_, err = output(ctx, "micromamba", "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", p.pkg)
	return prefix, err
}

var versionNumber = regexp.MustCompile(`\d+\.\d+[.\w]*`)

func (p peer) version(ctx context.Context, prefix string) string {
	text, err := output(ctx, filepath.Join(prefix, "bin", "mpiexec"), "--version")
	if number := versionNumber.FindString(text); err == nil && number != "" {
		return number
	}
	return "(version unknown)"
}

// command builds j's program on first use. It calls cc itself, because
// conda-forge's mpicc and oshcc look for conda's own compiler.
func (p peer) command(ctx context.Context, prefix, folder string, j job) (command, error) {
	source, launcher, links := "mpi", "mpiexec", []string{"-lmpi"}
	if j.subcommand == "shmem" {
		source, launcher, links = "shmem", "oshrun", []string{"-loshmem", "-lmpi"}
	}
	program, lib := filepath.Join(folder, p.pkg+"-"+source), filepath.Join(prefix, "lib")
	if _, err := os.Stat(program); err != nil {
		args := []string{"-O2", "-o", program, filepath.Join(folder, "c", source+".c"),
			"-I" + filepath.Join(prefix, "include"), "-L" + lib, "-Wl,-rpath," + lib}
		if _, err := output(ctx, "cc", append(args, links...)...); err != nil {
			return command{}, err
		}
	}
	flags, env := p.settings(j)
	args := append([]string{filepath.Join(prefix, "bin", launcher)}, flags...)
	args = append(args, "-n", strconv.Itoa(j.ranks), program)
	return command{args: append(args, j.args()...), env: env, isolated: true}, nil
}
