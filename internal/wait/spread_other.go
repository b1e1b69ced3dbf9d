//go:build !linux

package wait

func currentCore() (core int, known bool) { return 0, false }

func leaveCore(int) {}
