package backend_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
)

func TestEngineNames(t *testing.T) {
	for name, engine := range map[string]backend.Engine{
		"auto": backend.Auto, "direct": backend.Direct, "copy": backend.Copy, "tcp": backend.TCP, "fabric": backend.Fabric,
	} {
		assert.Equal(t, name, engine.String())
		for _, spelling := range []string{name, " " + strings.ToUpper(name) + "\n"} {
			parsed, err := backend.ParseEngine(spelling)
			require.NoError(t, err)
			assert.Equal(t, engine, parsed)
		}
	}
	assert.Equal(t, "Engine(-1)", backend.Engine(-1).String())
	assert.Equal(t, "Engine(5)", backend.Engine(5).String())

	_, err := backend.ParseEngine("udp")
	require.ErrorIs(t, err, errs.Arg)
	assert.ErrorContains(t, err, `"udp"; the engines are auto, direct, copy, tcp, fabric`)
}
