#include "textflag.h"

// func callersFrame() *frame
TEXT ·callersFrame(SB), NOSPLIT|NOFRAME, $0-8
	MOVD R29, ret+0(FP)
	RET
