//go:build unix

package launch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
)

// TestMain lets this binary stand in for a rank, or for a program that starts its own copies.
func TestMain(m *testing.M) {
	role := os.Getenv("ORIEL_TEST_ROLE")
	if role == "prepare" { // as a program may before it calls Main
		must(os.Chdir("data"))
		must(os.Setenv("WORD", os.Getenv("WORD")+"+"))
		os.Args = append(os.Args, "more")
	}
	switch {
	case role == "":
		m.Run()
	case os.Getenv("PMI_RANK") == "":
		if files, err := strconv.ParseUint(os.Getenv("ORIEL_TEST_FILES"), 10, 64); err == nil {
			must(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files}))
		}
		n, _ := strconv.Atoi(os.Getenv("ORIEL_TEST_RANKS"))
		status, err := Self(n)
		must(err)
		os.Exit(status)
	default:
		actAsRank(role)
	}
}

func must(err error) {
	if err != nil {
		fmt.Println(err)
		os.Exit(99)
	}
}

func hang() { time.Sleep(time.Hour) }

func actAsRank(role string) {
	signals := make(chan os.Signal, 4)
	switch role {
	case "count signals", "deaf":
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGQUIT)
	case "wrapped orphan": // the shell gets the parent-death signal, and its child none
		must(syscall.Exec("/bin/sh", []string{"sh", "-c", `ORIEL_TEST_ROLE=orphan "$0"; exit`, os.Args[0]}, os.Environ()))
	}
	if os.Getenv("PMI_RANK") == "1" {
		switch role {
		case "never join":
			return
		case "late":
			hang()
		}
	}
	cfg, err := config.Load()
	must(err)
	job, err := boot.Join(cfg)
	must(err)
	rank := job.Rank()
	values, err := job.Allgather(append(job.Secret(), byte(rank)))
	must(err)
	for r, value := range values {
		if !bytes.Equal(value, append(job.Secret(), byte(r))) || len(values) != job.Size() || !job.Supervised() {
			must(fmt.Errorf("rank %d's value is wrong", r))
		}
	}
	switch role {
	case "gather":
		fmt.Println(rank)
	case "prepare":
		dir, err := os.Getwd()
		must(err)
		fmt.Println(filepath.Base(dir), os.Getenv("WORD"), os.Args[1:])
	case "read files":
		for _, fd := range []uintptr{3, 4, 9} {
			if rank == 0 {
				_, err := io.Copy(os.Stdout, os.NewFile(fd, "inherited"))
				must(err)
			}
		}
	case "cat":
		_, err := io.Copy(os.Stdout, os.Stdin)
		must(err)
	case "hang":
		fmt.Println(os.Getpid())
		hang()
	case "deaf":
		fmt.Println(os.Getpid())
		for sig := range signals {
			fmt.Println(sig)
		}
	case "count signals":
		fmt.Println(os.Getpid())
		<-signals
		time.Sleep(100 * time.Millisecond)
		fmt.Println("signals:", 1+len(signals))
	case "orphan":
		fmt.Println(os.Getpid())
		<-job.Orphaned()
		return
	default:
		fail(role, job)
	}
	must(job.Close())
}

// fail has rank 1 fail in the way that role names, while the others hang.
func fail(role string, job boot.Job) {
	if job.Rank() == 0 && (role == "blame" || role == "blame the living") {
		job.Blame(1, "")
		job.Abort(1)
		os.Exit(1)
	}
	if job.Rank() != 1 {
		hang()
	}
	switch role {
	case "killed":
		must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	case "exit":
		os.Exit(5)
	case "no finalize":
		os.Exit(0)
	case "abort":
		job.Abort(6)
		os.Exit(6)
	case "blame":
		_, _ = job.Allgather(nil) // returns once rank 0's failure is known
		os.Exit(8)
	}
	hang()
}
