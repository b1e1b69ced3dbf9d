package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/caller"
)

// layers lists folders from the bottom up. A package is in the layer of the longest entry
// that is its folder or holds it, and may import only from that layer and those below.
var layers = [][]string{
	{"internal"},
	{"epoch", "req"},
	{"backend/internal"},
	{"backend"},
	{"internal/mpi"},
	{"mpi"},
	{"win"},
	{"shmembridge"},
	{"gpu"},
	{"examples", "bench", "cmd", "docs", "internal/ranktest", "internal/e2e", "internal/proof"},
}

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// layerOf is -1 for a package that is in no layer.
func layerOf(pkg string) int {
	found, longest := -1, 0
	for layer, folders := range layers {
		for _, folder := range folders {
			if within(pkg, folder) && len(folder) > longest {
				found, longest = layer, len(folder)
			}
		}
	}
	return found
}

// brokenRule is the rule by which pkg may not import imported, or "".
func brokenRule(pkg, imported string) string {
	switch {
	case layerOf(pkg) < 0 || layerOf(imported) < 0:
		return "every package has a layer"
	case layerOf(imported) > layerOf(pkg):
		return "imports point down"
	case within(imported, "gpu") && !within(pkg, "gpu") && !within(pkg, "examples"):
		return "only examples import gpu, so that no other program links its loader"
	case within(pkg, "examples") && slices.Contains(strings.Split(imported, "/"), "internal"):
		return "examples use the public API alone"
	case strings.HasSuffix(imported, "test"):
		return "only tests import a package of test helpers"
	}
	return ""
}

// The files are parsed and not built, so the rules hold on every system and under every build tag.
func TestImportsFollowTheLayers(t *testing.T) {
	module, checked := os.DirFS("../.."), 0
	require.NoError(t, fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.' || name == "shared"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join("../..", name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), caller.Module); ours {
				assert.Empty(t, brokenRule(path.Dir(name), imported), "%s imports %s", name, imported)
				checked++
			}
		}
		return nil
	}))
	assert.Positive(t, checked)
}

func TestEachRuleRefusesSomething(t *testing.T) {
	for _, c := range [][2]string{
		{"internal/wait", "backend"}, {"backend", "internal/mpi/comm"}, {"backend/internal/wire", "backend"},
		{"mpi", "win"}, {"cmd/oriel", "gpu"}, {"examples/halo", "internal/layout"},
		{"backend", "internal/wait/waittest"}, {"newcomer", "mpi"},
	} {
		assert.NotEmpty(t, brokenRule(c[0], c[1]), "%s imports %s", c[0], c[1])
	}
}
