//go:build !linux

package examples_test

import "testing"

func runOnTwoHosts(t *testing.T, _ string) string {
	t.Skip("the two hosts are network namespaces, which only Linux has")
	return ""
}
