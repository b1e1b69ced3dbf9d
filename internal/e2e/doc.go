// Package e2e tests whole jobs from outside, as a user meets them: real
// processes under real launchers, and what they print and leave behind.
//
// The ranks are the test binary again, running one of the programs in main_test.go.
// The tests read /proc, and so run on Linux only.
package e2e
