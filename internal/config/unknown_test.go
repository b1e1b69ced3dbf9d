package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUnknownNameGetsOneWarningWithTheNearest(t *testing.T) {
	for name, nearest := range map[string]string{
		"ORIEL_CHEK": "ORIEL_CHECK", "oriel_np": "ORIEL_NP", "Oriel_Engine": "ORIEL_ENGINE", "ORIEL_NP ": "ORIEL_NP",
		"OREIL_WAIT": "ORIEL_WAIT", "ORIELNP": "ORIEL_NP", "ORIEL_STARTUP_TIMEOUT": "ORIEL_START_TIMEOUT",
	} {
		var out strings.Builder
		env := []string{name + "=1", name + "=2"}
		Warn(&out, append(env, Warn(&out, env)))
		assert.Regexp(t, `^oriel: warning: "?`+name+`"? is not a variable .* the nearest is `+nearest+"\n$", out.String())
	}
}

func TestOtherNamesGetNoWarning(t *testing.T) {
	var out strings.Builder
	Warn(&out, strings.Fields(`ORIEL_NP=1 ORIEL_TEST_X=1 ORIEL_INTERNAL_X=1 ORIEL_CHEK= ORACLE_SID=1 WORLD_SIZE=2
		ORIEL_SERVICE_HOST=1 ORIEL_DB_SERVICE_PORT_HTTP=1 ORIEL_PORT=1 ORIEL_PORT_7400_TCP_ADDR=1`))
	assert.Empty(t, out.String())
}
