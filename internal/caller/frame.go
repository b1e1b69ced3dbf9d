package caller

// Frame is what a frame pointer points to. It lies on a stack, so a pointer to it must stay in local variables, and
// a function that reads it must be marked go:norace.
type Frame struct {
	Caller *Frame  // nil in a goroutine's first frame
	PC     uintptr // the return address
}
