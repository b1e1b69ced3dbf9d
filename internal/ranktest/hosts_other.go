//go:build !linux

package ranktest

import "testing"

func enterHosts(t *testing.T, _ int) []string {
	t.Helper()
	t.Skip("only Linux has network namespaces")
	return nil
}
