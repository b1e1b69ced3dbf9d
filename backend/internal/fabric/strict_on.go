//go:build ofi && cgo && linux && ofistrict

package fabric

// StrictBuild says whether every job's transport is Strict. The build tag ofistrict
// sets it, so that whole test suites can run as they would on a card.
const StrictBuild = true
