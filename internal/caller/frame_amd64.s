#include "textflag.h"

// func ThisFrame() (f *Frame, goroutine uintptr)
TEXT ·ThisFrame(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ BP, f+0(FP)
	MOVQ R14, goroutine+8(FP)
	RET
