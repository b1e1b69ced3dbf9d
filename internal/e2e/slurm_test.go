//go:build linux

package e2e

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
)

// Slurm is played by two scripts, which set what it does on a site whose default is PMIx.
func TestSlurmRecipeWithoutPMI2(t *testing.T) {
	t.Parallel()
	recipe := regexp.MustCompile("(?s)```sh\n(#!/bin/sh\n#SBATCH.*?)```").FindSubmatch(mpi.Must(os.ReadFile(filepath.Join(checkout, "docs/running.md"))))
	require.NotNil(t, recipe)
	firstNode, _, err := net.SplitHostPort(freeAddress(t))
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.Symlink(built(t, "mpi3_rma"), filepath.Join(dir, "myprogram")))
	for name, script := range map[string]string{
		"job.sh":   string(recipe[1]),
		"scontrol": `[ "$*" = "show hostnames node[1-2]" ] && printf '%s\n' ` + firstNode + ` 127.0.0.2`,
		"srun": `for last; do :; done
			for rank in 0 1 2 3; do SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=$rank PMIX_RANK=$rank "$last" & done; wait`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700))
	}
	j := newJob(t)
	j.spawn([]string{"PATH=" + dir + ":" + os.Getenv("PATH"), "SLURM_JOB_ID=1234567", "SLURM_JOB_NODELIST=node[1-2]", "SLURM_PROCID=0"},
		"sh", "-c", `cd "$0" && sh -e job.sh`, dir)
	checkExample(t, j)
}
