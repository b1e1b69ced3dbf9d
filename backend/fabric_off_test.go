//go:build !(ofi && cgo && linux)

package backend_test

const keyBytes = 0
