#include "go_asm.h"
#include "textflag.h"

// func count(recent unsafe.Pointer, size int) (at Frame, counted bool)
TEXT ·count(SB), NOSPLIT|NOFRAME, $0-25
	MOVQ recent+0(FP), AX
	MOVQ (AX), AX
	MOVQ size+8(FP), BX
	CMPQ R14, counter_owner(AX)
	JNE  decline
	CMPQ BX, counter_size(AX)
	JNE  decline
	MOVQ counter_depth(AX), CX
	MOVQ BP, DX

up:
	MOVQ  stackFrame_Caller(DX), DX
	TESTQ DX, DX
	JEQ   decline
	DECQ  CX
	JGT   up
	MOVQ  stackFrame_PC(DX), DX
	CMPQ  DX, counter_pc(AX)
	JNE   decline
	DECQ  counter_left(AX)
	JLT   due
	MOVB  $1, counted+24(FP)
	RET

due:
	INCQ counter_left(AX)

decline:
	MOVQ BP, at+16(FP)
	MOVB $0, counted+24(FP)
	RET
