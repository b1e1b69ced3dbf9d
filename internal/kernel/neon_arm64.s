#include "textflag.h"

// The assembler has no vector FADD, so all four additions are given as opcodes.
#define ADD_4S  0x4ea08400
#define ADD_2D  0x4ee08400
#define FADD_4S 0x4e20d400
#define FADD_2D 0x4e60d400

// EMIT is Vd = Vd op Vm.
#define EMIT(op, m, d) WORD $(op | (m<<16) | (d<<5) | d)

// KERNEL is a func(dst, a, b *byte, n int), for n >= 32. The last 32 bytes are
// computed before anything is stored, and stored after everything else. They
// may therefore overlap the rest even when dst is a or b.
#define KERNEL(name, op) \
	TEXT   name(SB), NOSPLIT, $0-32;  \
	MOVD   dst+0(FP), R0;             \
	MOVD   a+8(FP), R1;               \
	MOVD   b+16(FP), R2;              \
	MOVD   n+24(FP), R3;              \
	SUB    $32, R3;                   \
	ADD    R3, R1, R4;                \
	ADD    R3, R2, R5;                \
	ADD    R3, R0, R6;                \
	VLD1   (R4), [V4.B16, V5.B16];    \
	VLD1   (R5), [V6.B16, V7.B16];    \
	EMIT(op, 6, 4);                   \
	EMIT(op, 7, 5);                   \
	CBZ    R3, last;                  \
next:                                 \
	VLD1.P 32(R1), [V0.B16, V1.B16];  \
	VLD1.P 32(R2), [V2.B16, V3.B16];  \
	EMIT(op, 2, 0);                   \
	EMIT(op, 3, 1);                   \
	VST1.P [V0.B16, V1.B16], 32(R0);  \
	SUBS   $32, R3;                   \
	BGT    next;                      \
last:                                 \
	VST1   [V4.B16, V5.B16], (R6);    \
	RET

KERNEL(·sumInt32NEON, ADD_4S)
KERNEL(·sumInt64NEON, ADD_2D)
KERNEL(·sumFloat32NEON, FADD_4S)
KERNEL(·sumFloat64NEON, FADD_2D)
