#include "textflag.h"

// func frame() (fp unsafe.Pointer, goroutine uintptr)
TEXT ·frame(SB), NOSPLIT|NOFRAME, $0-16
	MOVD R29, fp+0(FP)
	MOVD g, goroutine+8(FP)
	RET
