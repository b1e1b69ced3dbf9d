//go:build ofi && cgo && linux

package fabric

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// openUnderTheSpy is a process of its own, since libfabric is loaded once.
func openUnderTheSpy(t *testing.T, secret string) {
	config := configOf(0, 12)
	config.Secret = []byte(secret)
	terminations := make(chan os.Signal, 1)
	signal.Notify(terminations, syscall.SIGTERM)
	c, err := Listen(config)
	require.NoError(t, err)
	defer c.Close()
	var nowhere *int
	assert.Panics(t, func() { *nowhere = 1 })
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	<-terminations
	assert.Empty(t, os.Getenv("FI_MR_CACHE_MAX_COUNT"), "a child would take it for the user's")
}

func TestWhatProvidersOfOtherCardsNeed(t *testing.T) {
	if secret := os.Getenv("SPY_SECRET"); secret != "" {
		openUnderTheSpy(t, secret)
		return
	}
	if onRig {
		t.Skip("the rig's guests build nothing")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*testTimeout)
	defer cancel()
	dir, environment := t.TempDir(), slices.DeleteFunc(os.Environ(), func(s string) bool { return strings.HasPrefix(s, "FI_") })
	output, err := exec.CommandContext(ctx, "sh", "-c",
		`cc $CGO_CFLAGS -shared -fPIC -DREAL_PATH="\"$(cc -print-file-name=libfabric.so.1)\"" -o "$0" testdata/spy.c`, filepath.Join(dir, "libfabric.so.1")).CombinedOutput()
	require.NoError(t, err, "%s", output)
	spy := func(minor int, secret string, settings ...string) string {
		cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = slices.Concat(environment, settings, []string{"FI_PROVIDER=tcp", "LD_LIBRARY_PATH=" + dir, "SPY_SECRET=" + secret, fmt.Sprint("SPY_MINOR=", minor)})
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	uuid := regexp.MustCompile(`fi_fabric sees FI_OPX_UUID=[0-9a-f]{32}\n`).FindString

	first := spy(22, "a job")
	for _, want := range []string{"API 1.18\n", "fi_getinfo sees FI_EFA_ENABLE_SHM_TRANSFER=0\n", "fi_getinfo sees FI_UNIVERSE_SIZE=12\n"} {
		assert.Contains(t, first, want)
	}
	old := spy(17, "a job")
	assert.Contains(t, old, "API 1.9\n")
	assert.NotEmpty(t, uuid(first))
	assert.Equal(t, uuid(first), uuid(old), "ranks of one job")
	assert.NotEqual(t, uuid(first), uuid(spy(18, "another job")))

	own := []string{"FI_OPX_UUID=abc", "FI_EFA_ENABLE_SHM_TRANSFER=1", "FI_UNIVERSE_SIZE=99", "FI_OFI_RXM_USE_SRX=0"}
	users := spy(18, "a job", own...)
	for _, setting := range own {
		assert.Contains(t, users, "fi_fabric sees "+setting+"\n")
	}
}

func TestUniverseFollowsTheJob(t *testing.T) {
	universes := func(useSRX string) (sizes []string) {
		for _, ranks := range []int{2, 40, 5000} {
			sizes = append(sizes, defaults(ranks, useSRX)["FI_UNIVERSE_SIZE"])
		}
		return sizes
	}
	assert.Equal(t, []string{"8", "40", "64"}, universes(""))
	assert.Equal(t, []string{"8", "40", "5000"}, universes("0"), "each peer then has a receive queue")
	assert.NotContains(t, defaults(2, "0"), "FI_OFI_RXM_MSG_RX_SIZE")
}
