// Package docs_test keeps the Go code in the README and in this folder true.
package docs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type block struct {
	page string
	line int
	code string
}

var (
	fenced    = regexp.MustCompile("(?ms)^[ \t]*```go[ \t]*\r?\n(.*?)^[ \t]*```")
	wholeFile = regexp.MustCompile(`^(\s*//.*\n)*\s*package `)
)

// walk reads each file of the repository with that extension.
func walk(t *testing.T, extension string, visit func(path, text string)) {
	root := os.DirFS("..")
	require.NoError(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir() || filepath.Ext(path) != extension:
			return nil
		}
		text, err := fs.ReadFile(root, path)
		visit(path, string(text))
		return err
	}))
}

// blocks is the Go code of every page, the README included.
func blocks(t *testing.T) (files, excerpts []block) {
	walk(t, ".md", func(page, text string) {
		for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
			b := block{page, strings.Count(text[:at[2]], "\n") + 1, text[at[2]:at[3]]}
			if wholeFile.MatchString(b.code) {
				files = append(files, b)
			} else {
				excerpts = append(excerpts, b)
			}
		}
	})
	return files, excerpts
}

// TestWholeFilesBuild makes each a package of this module, by an overlay that leaves the checkout as it is.
func TestWholeFilesBuild(t *testing.T) {
	files, _ := blocks(t)
	require.NotEmpty(t, files)
	temp, replace := t.TempDir(), map[string]string{}
	overlay := filepath.Join(temp, "overlay.json")
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlay, "-o", os.DevNull}
	for i, b := range files {
		pkg, source := fmt.Sprint("./block", i), filepath.Join(temp, fmt.Sprint(i, ".go"))
		require.NoError(t, os.WriteFile(source, fmt.Appendf(nil, "//line /%s:%d\n%s", b.page, b.line, b.code), 0o600))
		replace[pkg+"/block.go"], args = source, append(args, pkg)
	}
	encoded, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, encoded, 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// unindented is text's lines, each between newlines, without their indentation.
func unindented(text string) string {
	lines := []string{""}
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(append(lines, ""), "\n")
}

func TestExcerptsAreVerbatim(t *testing.T) {
	var sources []string
	walk(t, ".go", func(_, text string) { sources = append(sources, unindented(text)) })
	_, excerpts := blocks(t)
	require.NotEmpty(t, excerpts)
	for _, b := range excerpts {
		code := unindented(b.code)
		found := slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, code) })
		assert.True(t, found, "%s:%d: the block is neither a whole file nor an excerpt of one in the repository:\n%s", b.page, b.line, b.code)
	}
}
