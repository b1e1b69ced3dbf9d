#include "textflag.h"

// YIELD does nothing on most cores; ISB really delays.
TEXT ·Pause(SB), NOSPLIT, $0-0
	ISB $15
	RET

TEXT ·Fence(SB), NOSPLIT, $0-0
	DMB $0xb // ISH
	RET
