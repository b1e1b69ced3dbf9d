package config

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
)

func unsetAll(t *testing.T) {
	for _, v := range variables() {
		t.Setenv(v.Name, "")
	}
}

func TestListedDefaultsAreTheDefaults(t *testing.T) {
	for _, v := range variables() {
		t.Setenv(v.Name, v.Default)
	}
	c, err := Load()
	require.NoError(t, err)
	assert.Equal(t, Default(), c)
}

func TestLoadReadsEveryVariable(t *testing.T) {
	for name, value := range map[string]string{
		"NP": "3", "ENGINE": "TCP", "WAIT": "sleep", "CHECK": "on", "IFACE": "10.0.0.0/8",
		"START_TIMEOUT": "1.5", "PEER_TIMEOUT": "2m", "GRACE": "30", "HEAP_LIMIT": "3MiB",
		"RANK": "0", "SIZE": "2", "ADDR": "[::1]:7400", "TOKEN": "open sesame", "PROFILE": "my profile", "CPUPROFILE": "./1",
	} {
		t.Setenv("ORIEL_"+name, value)
	}
	c, err := Load()
	require.NoError(t, err)
	assert.Equal(t, Config{
		NP: 3, Engine: "tcp", Sleep: true, Check: true, Iface: "10.0.0.0/8",
		StartTimeout: 1500 * time.Millisecond, PeerTimeout: 2 * time.Minute, Grace: 30 * time.Second, HeapLimit: 3 << 20,
		Rank: 0, Size: 2, Addr: "[::1]:7400", Token: "open sesame", Profile: "my profile", CPUProfile: "./1",
	}, c)
	assert.NotContains(t, fmt.Sprint(Settings()), "sesame")
}

func TestBadValuesListTheValidOnes(t *testing.T) {
	bad := map[string][]string{
		"ORIEL_NP": {"0", "-1", "four", "4097"}, "ORIEL_ENGINE": {"udp"}, "ORIEL_WAIT": {"spin"},
		"ORIEL_CHECK": {"2"}, "ORIEL_PROFILE": {"1", "Off", " ", "out "}, "ORIEL_CPUPROFILE": {"0"}, "ORIEL_IFACE": {"10.0.0.0/33"},
		"ORIEL_START_TIMEOUT": {"0", "-1s", "soon", "99999999999999"}, "ORIEL_PEER_TIMEOUT": {"."}, "ORIEL_GRACE": {"-1s", "long"},
		"ORIEL_HEAP_LIMIT": {"0", "-1", "M", "1X", "1.5G", "9000000000T"},
		"ORIEL_RANK":       {"-1", "65536"}, "ORIEL_SIZE": {"0", "65537"}, "ORIEL_ADDR": {"host", ":1", "host:0"},
	}
	for _, v := range variables() {
		for _, value := range bad[v.Name] {
			unsetAll(t)
			t.Setenv(v.Name, value)
			_, err := Load()
			require.ErrorIs(t, err, errs.Arg, "%s=%s", v.Name, value)
			assert.ErrorContains(t, err, fmt.Sprintf("%s=%q is not valid: it takes %s", v.Name, value, v.Valid))
		}
	}
}
