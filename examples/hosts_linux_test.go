package examples_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/launch"
	"github.com/oriel-rma/oriel/internal/ranktest"
)

func runOnTwoHosts(t *testing.T, program string) string {
	const ranks = 3
	command := append(ranktest.NewNetwork(t).Spread(ranks, "$PMI_RANK"), program)
	var stdout, stderr strings.Builder
	status, err := launch.Run(t.Context(), launch.Spec{
		Ranks: ranks, Path: command[0], Args: command[1:], Env: environment(), Stdout: &stdout, Stderr: &stderr, Timeout: deadline,
	})
	require.NoError(t, err)
	require.Zero(t, status, stderr.String())
	return stdout.String()
}
