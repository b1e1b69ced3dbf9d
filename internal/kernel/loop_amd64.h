// The loop and the steps that AVX2 and AVX-512 share. The including file names
// the registers: FIRST, LAST and OUT0..OUT3 of WIDTH bytes for results, and T,
// U and V for scratch.

// A step leaves in out the result for the vectors A(at) and B(at).
#define A(at) at(SI)(AX*1)
#define B(at) at(DX)(AX*1)
#define DST(at) at(DI)(AX*1)

// LOOP is the body of a func(dst, a, b *byte, n int), for n >= WIDTH and
// elements of size bytes.
//
// The first and the last vector are computed before anything is stored, and
// stored after everything else. They may therefore overlap the vectors between
// them even when dst is a or b. That leaves no remainder, and lets the vectors
// between start where dst is aligned, so that their stores split no cache line.
#define LOOP(size, STEP, OP) \
	MOVQ    dst+0(FP), DI;         \
	MOVQ    a+8(FP), SI;           \
	MOVQ    b+16(FP), DX;          \
	MOVQ    n+24(FP), CX;          \
	SUBQ    $WIDTH, CX;            \
	XORL    AX, AX;                \
	STEP(OP, 0, FIRST);            \
	MOVQ    CX, AX;                \
	STEP(OP, 0, LAST);             \
	MOVQ    DI, BX;                \
	ANDQ    $(WIDTH-size), BX;     \
	MOVL    $WIDTH, AX;            \
	SUBQ    BX, AX;                \
	LEAQ    (-3*WIDTH)(CX), BX;    \
	CMPQ    AX, BX;                \
	JGE     one;                   \
	PCALIGN $32;                   \
four:                              \
	STEP(OP, 0, OUT0);             \
	STEP(OP, (1*WIDTH), OUT1);     \
	STEP(OP, (2*WIDTH), OUT2);     \
	STEP(OP, (3*WIDTH), OUT3);     \
	VMOVUPS OUT0, DST(0);          \
	VMOVUPS OUT1, DST((1*WIDTH));  \
	VMOVUPS OUT2, DST((2*WIDTH));  \
	VMOVUPS OUT3, DST((3*WIDTH));  \
	ADDQ    $(4*WIDTH), AX;        \
	CMPQ    AX, BX;                \
	JLT     four;                  \
one:                               \
	CMPQ    AX, CX;                \
	JGE     ends;                  \
	STEP(OP, 0, OUT0);             \
	VMOVUPS OUT0, DST(0);          \
	ADDQ    $WIDTH, AX;            \
	JMP     one;                   \
ends:                              \
	VMOVUPS FIRST, (DI);           \
	VMOVUPS LAST, (DI)(CX*1);      \
	VZEROUPPER;                    \
	RET

#define KERNEL(name, size, STEP, OP) \
	TEXT name(SB), NOSPLIT, $0-32; \
	LOOP(size, STEP, OP)

// SPLAT defines a 64-byte constant that repeats a 64-bit value.
#define SPLAT(name, value) \
	DATA  name+0(SB)/8, $value;  \
	DATA  name+8(SB)/8, $value;  \
	DATA  name+16(SB)/8, $value; \
	DATA  name+24(SB)/8, $value; \
	DATA  name+32(SB)/8, $value; \
	DATA  name+40(SB)/8, $value; \
	DATA  name+48(SB)/8, $value; \
	DATA  name+56(SB)/8, $value; \
	GLOBL name(SB), RODATA|NOPTR, $64

SPLAT(sign32<>, 0x8000000080000000)
SPLAT(sign64<>, 0x8000000000000000)
SPLAT(high16<>, 0xffff0000ffff0000)
SPLAT(belowHalf<>, 0x00007fff00007fff)

#define PLAIN(OP, at, out) \
	VMOVUPS A(at), out; \
	OP      B(at), out, out

// The CPU's min and max yield a fixed operand when neither is less. Taken both
// ways round they then yield both, to be merged as in floatMin and floatMax.
#define BOTH_WAYS(OP, at, out) \
	VMOVUPS A(at), T;  \
	VMOVUPS B(at), U;  \
	OP      T, U, out; \
	OP      U, T, T

#define FLOAT_MIN(OP, at, out) \
	BOTH_WAYS(OP, at, out); \
	VORPS T, out, out

#define FLOAT_MAX(OP, sign, at, out) \
	BOTH_WAYS(OP, at, out); \
	VXORPS T, out, U;       \
	VANDPS sign(SB), U, U;  \
	VORPS  T, out, out;     \
	VXORPS U, out, out

#define FLOAT32_MAX(OP, at, out) FLOAT_MAX(OP, sign32<>, at, out)
#define FLOAT64_MAX(OP, at, out) FLOAT_MAX(OP, sign64<>, at, out)

// Float16 widens, so its steps need result registers half as wide as T and U.
#define FLOAT16(OP, at, out) \
	VCVTPH2PS A(at), T; \
	VCVTPH2PS B(at), U; \
	OP        U, T, T;  \
	VCVTPS2PH $0, T, out

// ROUND_BFLOAT rounds each float32 in x, ties to even, into its high 16 bits.
// A NaN made from bfloat16s has none of its low 16 bits set, so it stays a NaN.
#define ROUND_BFLOAT(x) \
	VPSLLD $15, x, V;             \
	VPSRLD $31, V, V;             \
	VPADDD belowHalf<>(SB), x, x; \
	VPADDD V, x, x

// A bfloat16 is the high half of a float32. So the odd elements widen by a
// mask and the even ones by a shift, and none leaves its lane.
#define BFLOAT16(OP, at, out) \
	VMOVUPS A(at), T;               \
	VMOVUPS B(at), U;               \
	VANDPS  high16<>(SB), T, out;   \
	VANDPS  high16<>(SB), U, V;     \
	OP      V, out, out;            \
	VPSLLD  $16, T, T;              \
	VPSLLD  $16, U, U;              \
	OP      U, T, T;                \
	ROUND_BFLOAT(out);              \
	ROUND_BFLOAT(T);                \
	VANDPS  high16<>(SB), out, out; \
	VPSRLD  $16, T, T;              \
	VORPS   T, out, out
