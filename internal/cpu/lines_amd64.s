#include "textflag.h"

#define LINES(PREFETCH) \
	MOVQ p+0(FP), AX;    \
	MOVQ size+8(FP), CX; \
	ADDQ AX, CX;         \
	ANDQ $-64, AX;       \
line:                    \
	PREFETCH;            \
	ADDQ $64, AX;        \
	CMPQ AX, CX;         \
	JCS  line;           \
	RET

#define FOR_READING PREFETCHT0 (AX)
#define FOR_WRITING BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)

TEXT ·WillReadLines(SB), NOSPLIT, $0-16
	LINES(FOR_READING)

TEXT ·WillWriteLines(SB), NOSPLIT, $0-16
	LINES(FOR_WRITING)
