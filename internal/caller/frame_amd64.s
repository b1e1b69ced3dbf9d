#include "textflag.h"

// func callersFrame() *frame
TEXT ·callersFrame(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ BP, ret+0(FP)
	RET
