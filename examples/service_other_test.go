//go:build !linux

package examples_test

import "testing"

func testService(t *testing.T, _ string) {
	t.Skip("the test stops and kills ranks with Linux's signals")
}
