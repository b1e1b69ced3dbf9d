package caller_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/caller"
)

// This is also the test of an assumption about Go: that every panic runs deferred calls from one place.
func TestPanickingSeesEveryKindOfPanic(t *testing.T) {
	for name, body := range map[string]func(){
		"none":  func() {},
		"panic": func() { panic("on purpose") },
		"fault": func() { var p *int; *p = 1 },
	} {
		func() {
			defer func() { _ = recover() }()
			defer func() { assert.Equal(t, name != "none", caller.Panicking(), name) }()
			body()
		}()
		assert.False(t, caller.Panicking(), "after %s", name)
	}
}

func BenchmarkPanicking(b *testing.B) {
	for b.Loop() {
		caller.Panicking()
	}
}
