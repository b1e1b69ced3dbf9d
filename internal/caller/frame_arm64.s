#include "textflag.h"

// func ThisFrame() (f *Frame, goroutine uintptr)
TEXT ·ThisFrame(SB), NOSPLIT|NOFRAME, $0-16
	MOVD R29, f+0(FP)
	MOVD g, goroutine+8(FP)
	RET
