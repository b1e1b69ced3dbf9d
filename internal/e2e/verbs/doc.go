//go:build ofi && cgo && linux

// Package verbs tests whole jobs on the two guests of .ci/rig, which have Soft-RoCE devices for cards. .ci/verbs runs it.
package verbs
