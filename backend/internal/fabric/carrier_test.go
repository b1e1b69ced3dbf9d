//go:build ofi && cgo && linux

package fabric

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/backend/internal/carrier"
	"github.com/oriel-rma/oriel/backend/internal/carrier/carriertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

type idleOwner struct{}

func (idleOwner) Completed() {}
func (idleOwner) Written()   {}
func (idleOwner) Err() error { return nil }

func configOf(rank, size int) Config {
	return Config{
		Rank: rank, Size: size, Secret: []byte("the secret of the job under test"), Loopback: true,
		Strict: os.Getenv("ORIEL_TEST_FABRIC_STRICT") != "", Timeout: time.Minute, Wake: func() {}, Owner: idleOwner{},
	}
}

// rig makes jobs on loopback, with the provider that FI_PROVIDER names.
type rig struct {
	configure func(*Config)
	carriers  []*Carrier // of the last job
}

func (g *rig) connect(t *testing.T, wakes []carrier.Wake) (carriers []carrier.Carrier) {
	var addresses [][]byte
	g.carriers = nil
	for rank, wake := range wakes {
		config := configOf(rank, len(wakes))
		if config.Wake = wake; g.configure != nil {
			g.configure(&config)
		}
		c, err := Listen(config)
		require.NoError(t, err)
		g.carriers, carriers, addresses = append(g.carriers, c), append(carriers, c), append(addresses, c.Address())
	}
	for _, c := range g.carriers {
		require.NoError(t, c.Start(addresses))
	}
	return carriers
}

func TestContract(t *testing.T) { carriertest.Run(t, new(rig).connect) }
