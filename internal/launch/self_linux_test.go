package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCopiesStartAsTheProcessDid(t *testing.T) {
	cmd := selfCommand(t, 2, "prepare", "WORD=a")
	var err error
	cmd.Path, err = os.Executable()
	require.NoError(t, err)
	cmd.Dir = t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(cmd.Dir, "data"), 0o700))
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, strings.Repeat("data a+ [more]\n", 2), string(out))
}

func TestRanksInheritTheLaunchersFiles(t *testing.T) {
	cmd := selfCommand(t, 2, "read files")
	cmd.ExtraFiles = make([]*os.File, 7)
	for fd, text := range map[int]string{3: "three ", 4: "four ", 9: "nine"} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		file, err := os.Open(path)
		require.NoError(t, err)
		defer file.Close()
		cmd.ExtraFiles[fd-3] = file
	}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, "three four nine", string(out))
}
