package proof_test

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
)

// Ranks that are processes get no flags, so these two reach them as variables.
const seedVariable, scaleVariable = "ORIEL_TEST_PROOF_SEED", "ORIEL_TEST_PROOF_SCALE"

var (
	firstSeed = flag.Int("proof.seed", inherited(seedVariable), "the seed of the first program or history")
	scale     = flag.Int("proof.scale", inherited(scaleVariable), "how many times the usual number of seeds to try")
)

func inherited(variable string) int {
	if n, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		return n
	}
	return 1
}

func jobOptions() []ranktest.Option {
	return []ranktest.Option{
		ranktest.Env(fmt.Sprint(seedVariable, "=", *firstSeed), fmt.Sprint(scaleVariable, "=", *scale)),
		ranktest.Deadline(time.Minute + time.Duration(*scale)*10*time.Second),
	}
}

// trial is one rank's share of one seed. A failure says how to see it again.
type trial struct {
	*ranktest.T
	seed    int
	subject fmt.Stringer
}

// Errorf implements require.TestingT.
func (t *trial) Errorf(format string, args ...any) {
	t.T.Errorf("%s\nwith -proof.seed %d:\n%v", fmt.Sprintf(format, args...), t.seed, t.subject)
}

func (t *trial) ok(err error) {
	if err != nil {
		require.NoError(t, err)
	}
}
