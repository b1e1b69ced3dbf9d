package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Package backend has the tests of Port, since they need a job.

func TestNotAttachedNamesAddressesAndRank(t *testing.T) {
	err := engine.NotAttached(3, 0x10, 0x28)
	assert.ErrorIs(t, err, errs.RMARange)
	assert.ErrorContains(t, err, "0x10..0x28 of rank 3")
}
