#include "textflag.h"

// func frame() (fp unsafe.Pointer, goroutine uintptr)
TEXT ·frame(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ BP, fp+0(FP)
	MOVQ R14, goroutine+8(FP)
	RET
