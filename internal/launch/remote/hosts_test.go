package remote

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHostList(t *testing.T) {
	hosts, err := ParseList("a, ada@b.example:4 ,fe80::1%eth0,[::1]:2,me@[::2],a")
	require.NoError(t, err)
	assert.Equal(t, []Host{
		{Name: "a", Slots: 2}, {Name: "ada@b.example", Slots: 4}, {Name: "fe80::1%eth0", Slots: 1},
		{Name: "::1", Slots: 2}, {Name: "me@::2", Slots: 1},
	}, hosts)

	for _, list := range []string{"", "a,,b", "-v", "-x@a", "a@-v", "a b", "a;b", "$(a)", "`a`", "a'", "a\nb", "[a", "a:", "a:0", "a:x", "a:4097", "[::1]:"} {
		_, err := ParseList(list)
		assert.Error(t, err, "%q", list)
	}
}

func TestHostfilesOfOpenMPIAndMPICH(t *testing.T) {
	hosts, err := ParseFile("\ufeff# Open MPI\r\na slots=2 max_slots=4\r\n\n\tb  Slots = 3 # three\nc max-slots=5\nd port=2222 username=ada\n" +
		"e:2 ifhn=e-fast binding=user:0,1 user=bo\nf\nf\n")
	require.NoError(t, err)
	assert.Equal(t, []Host{
		{Name: "a", Slots: 2, MaxSlots: 4}, {Name: "b", Slots: 3}, {Name: "c", Slots: 5, MaxSlots: 5},
		{Name: "ada@d", Port: 2222, Slots: 1}, {Name: "bo@e", Slots: 2}, {Name: "f", Slots: 2},
	}, hosts)

	for text, want := range map[string]string{
		"# nobody\n":            "names no host",
		"a\nb c":                `line 2: "c" is not understood`,
		"a slots=many":          `"slots=many" is not valid`,
		"a slots=3 max_slots=2": "3 slots, and at most 2",
		"a user=-v":             "not a user's name",
		"a,b":                   "not a host",
	} {
		_, err := ParseFile(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		file  string
		ranks int
		want  []int
	}{
		{"a\nb\nc", 8, []int{3, 3, 2}},
		{"a\nb\nc", 2, []int{1, 1}},
		{"a:4\nb:4\nc:4", 6, []int{4, 2}},
		{"a:2\nb:1", 7, []int{5, 2}},
		{"a slots=1 max_slots=2\nb", 7, []int{2, 5}},
		{"a max_slots=2", 3, nil},
		{"a", 4097, nil},
		{"a", 0, nil},
	} {
		hosts, err := ParseFile(c.file)
		require.NoError(t, err)
		layout, err := Place(hosts, c.ranks)
		assert.Equal(t, c.want, layout, c.file)
		assert.Equal(t, c.want == nil, err != nil, c.file)
	}
}
