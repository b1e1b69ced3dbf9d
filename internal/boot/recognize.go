package boot

import (
	"os"
	"strconv"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	openMPI   = "Open MPI's mpirun"
	slurm     = "Slurm's srun"
	torchrun  = "torchrun"
	torchLike = "a launcher that sets RANK, WORLD_SIZE and MASTER_ADDR"

	// torchRank is too common a name to count by itself, or to be taken from the program.
	torchRank = "RANK"
)

// launcher is one that offers no PMI-1, but leaves its mark in the environment.
type launcher struct {
	name         string
	rankVariable string
	sizeVariable string // empty if it doesn't tell
	advice       string // what to do, other than the rendezvous
}

// launchers lists those that may run inside others first.
func launchers() []launcher {
	const usePMI = "use a launcher that offers PMI-1, such as MPICH's mpiexec"
	const useOrielRun = "use oriel run"
	return []launcher{
		{torchrun, torchRank, "WORLD_SIZE", useOrielRun},
		{openMPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "keep the job on one host"},
		{"MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", usePMI},
		{"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "use flux run -o pmi=simple"},
		{slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "use srun --mpi=pmi2"},
		{"a launcher without PMI_FD or PMI_PORT", "PMI_RANK", "PMI_SIZE", usePMI},
		{"a launcher that offers only PMIx", "PMIX_RANK", "", usePMI},
		{"Cray's PALS", "PALS_RANKID", "", usePMI},
		{"Cray's aprun", "ALPS_APP_PE", "", usePMI},
		{torchLike, torchRank, "WORLD_SIZE", useOrielRun},
	}
}

// recognize finds the launcher that started this process, if any. The size is
// 0 if nothing tells it.
func recognize(cfg config.Config) (*launcher, place, error) {
	for _, l := range launchers() {
		if os.Getenv(l.rankVariable) == "" {
			continue
		}
		if l.rankVariable == torchRank && !isTorchWorker(l.name) {
			continue
		}
		if l.name == slurm && os.Getenv(l.sizeVariable) == "" {
			continue // a batch script, which is no task of a step
		}
		if l.name == slurm && isLoneSlurmTask() {
			break
		}
		at, err := l.place(cfg)
		return &l, at, err
	}
	return nil, place{}, nil
}

// isTorchWorker reports whether that launcher started this process as one of several. A child of
// such a process still has its variables, and is no worker.
func isTorchWorker(name string) bool {
	mark := "MASTER_ADDR"
	if name == torchrun {
		mark = "TORCHELASTIC_RUN_ID"
	}
	size, _ := strconv.Atoi(os.Getenv("WORLD_SIZE"))
	return os.Getenv(mark) != "" && size > 1 && os.Getenv(joinedVariable) == ""
}

// isLoneSlurmTask reports whether srun started a shell for someone to work in, or
// a single task. Either is free to start its own ranks.
func isLoneSlurmTask() bool {
	const firstSpecialStep = 0xfffffff0 // the batch, extern and interactive steps
	step, _ := strconv.ParseInt(os.Getenv("SLURM_STEP_ID"), 10, 64)
	return step < 0 || step >= firstSpecialStep ||
		os.Getenv("SLURM_PTY_PORT") != "" || os.Getenv("SLURM_STEP_NUM_TASKS") == "1"
}

// place reads the launcher's variables, which ORIEL_RANK and ORIEL_SIZE override.
func (l *launcher) place(cfg config.Config) (at place, err error) {
	at = place{cfg.Rank, cfg.Size}
	if at.rank == config.NoRank {
		if at.rank, err = intVariable(l.rankVariable); err != nil {
			return at, err
		}
	}
	if at.size == 0 {
		if os.Getenv(l.sizeVariable) == "" {
			return at, nil
		}
		if at.size, err = intVariable(l.sizeVariable); err != nil {
			return at, err
		}
	}
	return at, at.check()
}

func (l *launcher) cannotJoin(at place) error {
	needed := "ORIEL_ADDR (a HOST:PORT on rank 0's host) and ORIEL_TOKEN (a secret)"
	if at.size == 0 {
		needed = "ORIEL_SIZE, " + needed
	}
	return errs.New(errs.Other, "%s started this process as rank %d, but gave it no way to find the others: %s, or set %s for every rank",
		l.name, at.rank, l.advice, needed)
}

func intVariable(name string) (int, error) {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil || n < 0 {
		return 0, errs.New(errs.Arg, "%s=%q is not valid: the launcher should have set it to a whole number", name, os.Getenv(name))
	}
	return n, nil
}
