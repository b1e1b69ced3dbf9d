package boot

import (
	"os"
	"slices"
	"strconv"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	openMPI = "Open MPI's mpirun"
	slurm   = "Slurm's srun"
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
	return []launcher{
		{openMPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "keep the job on one host"},
		{"MVAPICH's mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", usePMI},
		{"Flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "use flux run -o pmi=simple"},
		{slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "use srun --mpi=pmi2"},
		{"a launcher without PMI_FD or PMI_PORT", "PMI_RANK", "PMI_SIZE", usePMI},
		{"a launcher that offers only PMIx", "PMIX_RANK", "", usePMI},
		{"Cray's PALS", "PALS_RANKID", "", usePMI},
		{"Cray's aprun", "ALPS_APP_PE", "", usePMI},
	}
}

// recognize finds the launcher that started this process, if any. The size is
// 0 if nothing tells it.
func recognize(cfg config.Config) (*launcher, place, error) {
	// torchrun often runs inside another launcher. Without its own mark, a script may have set the variables.
	candidates := slices.Concat(torchWorker("torchrun", "TORCHELASTIC_RUN_ID"), launchers(),
		torchWorker("a launcher that sets RANK, WORLD_SIZE and MASTER_ADDR", "MASTER_ADDR"))
	for _, l := range candidates {
		if os.Getenv(l.rankVariable) == "" {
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

// torchWorker is the launcher that sets mark and PyTorch's variables, if it started this process as one of
// several. The program may need those variables, so Join leaves them, and a rank's children are told by its own mark.
func torchWorker(name, mark string) []launcher {
	if size, _ := strconv.Atoi(os.Getenv("WORLD_SIZE")); size < 2 || os.Getenv(mark) == "" || os.Getenv(joinedVariable) != "" {
		return nil
	}
	return []launcher{{name, "RANK", "WORLD_SIZE", "use oriel run"}}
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
