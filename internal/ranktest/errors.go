package ranktest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
)

// OK ends the job at an error, for which the other ranks might otherwise wait.
func OK(t require.TestingT, errs ...error) {
	for _, err := range errs {
		if err != nil {
			require.NoError(t, err)
		}
	}
}

// Refused checks an error's class, and that its text has each of the words.
func Refused(t assert.TestingT, err error, class mpi.Class, words ...string) {
	if assert.ErrorIs(t, err, class) {
		for _, word := range words {
			assert.ErrorContains(t, err, word)
		}
	}
}
