package profile

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

// The records are made by reflection, so a field that the codec leaves out fails the test.
func TestRecordsSurviveTheirEncoding(t *testing.T) {
	for seed := range 40 {
		r := rapid.Make[Record]().Example(seed)
		encoded := r.Encode()
		assert.Empty(t, cmp.Diff([]*Record{&r, &r}, Decode(slices.Concat(encoded, encoded)), cmpopts.EquateEmpty()), seed)
		assert.Len(t, Decode(slices.Concat(encoded, encoded[:len(encoded)/2])), 1, "a record that is cut short is dropped")
	}
	otherRelease := new(Record).Encode()
	otherRelease[1] += 2
	assert.Empty(t, Decode(otherRelease))
}
