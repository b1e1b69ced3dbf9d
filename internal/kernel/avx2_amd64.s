#include "textflag.h"
#include "loop_amd64.h"

#define WIDTH 32
#define FIRST Y0
#define LAST Y1
#define OUT0 Y2
#define OUT1 Y3
#define OUT2 Y4
#define OUT3 Y5
#define T Y6
#define U Y7
#define V Y8

// AVX2 has no 64-bit min, max or product.

// These pick from T (a) and U (b), where out says that a > b.
#define LESSER(out) VBLENDVPD out, U, T, out
#define GREATER(out) VBLENDVPD out, T, U, out

#define INT64(PICK, at, out) \
	VMOVUPS  A(at), T;  \
	VMOVUPS  B(at), U;  \
	VPCMPGTQ U, T, out; \
	PICK(out)

#define UINT64(PICK, at, out) \
	VMOVUPS  A(at), T;             \
	VMOVUPS  B(at), U;             \
	VPXOR    sign64<>(SB), T, out; \
	VPXOR    sign64<>(SB), U, V;   \
	VPCMPGTQ V, out, out;          \
	PICK(out)

// In 32-bit halves, a*b = (aHigh*bLow + aLow*bHigh)<<32 + aLow*bLow.
#define PROD64(MUL, at, out) \
	VMOVUPS A(at), T;      \
	VMOVUPS B(at), U;      \
	VPSRLQ  $32, T, out;   \
	MUL     U, out, out;   \
	VPSRLQ  $32, U, V;     \
	MUL     T, V, V;       \
	VPADDQ  V, out, out;   \
	VPSLLQ  $32, out, out; \
	MUL     U, T, T;       \
	VPADDQ  T, out, out

KERNEL(·sumInt8AVX2, 1, PLAIN, VPADDB)
KERNEL(·sumInt16AVX2, 2, PLAIN, VPADDW)
KERNEL(·sumInt32AVX2, 4, PLAIN, VPADDD)
KERNEL(·sumInt64AVX2, 8, PLAIN, VPADDQ)
KERNEL(·prodInt16AVX2, 2, PLAIN, VPMULLW)
KERNEL(·prodInt32AVX2, 4, PLAIN, VPMULLD)
KERNEL(·prodInt64AVX2, 8, PROD64, VPMULUDQ)
KERNEL(·minInt8AVX2, 1, PLAIN, VPMINSB)
KERNEL(·minInt16AVX2, 2, PLAIN, VPMINSW)
KERNEL(·minInt32AVX2, 4, PLAIN, VPMINSD)
KERNEL(·minInt64AVX2, 8, INT64, LESSER)
KERNEL(·minUint8AVX2, 1, PLAIN, VPMINUB)
KERNEL(·minUint16AVX2, 2, PLAIN, VPMINUW)
KERNEL(·minUint32AVX2, 4, PLAIN, VPMINUD)
KERNEL(·minUint64AVX2, 8, UINT64, LESSER)
KERNEL(·maxInt8AVX2, 1, PLAIN, VPMAXSB)
KERNEL(·maxInt16AVX2, 2, PLAIN, VPMAXSW)
KERNEL(·maxInt32AVX2, 4, PLAIN, VPMAXSD)
KERNEL(·maxInt64AVX2, 8, INT64, GREATER)
KERNEL(·maxUint8AVX2, 1, PLAIN, VPMAXUB)
KERNEL(·maxUint16AVX2, 2, PLAIN, VPMAXUW)
KERNEL(·maxUint32AVX2, 4, PLAIN, VPMAXUD)
KERNEL(·maxUint64AVX2, 8, UINT64, GREATER)
KERNEL(·bandAVX2, 1, PLAIN, VANDPS)
KERNEL(·borAVX2, 1, PLAIN, VORPS)
KERNEL(·bxorAVX2, 1, PLAIN, VXORPS)
KERNEL(·sumFloat32AVX2, 4, PLAIN, VADDPS)
KERNEL(·prodFloat32AVX2, 4, PLAIN, VMULPS)
KERNEL(·minFloat32AVX2, 4, FLOAT_MIN, VMINPS)
KERNEL(·maxFloat32AVX2, 4, FLOAT32_MAX, VMAXPS)
KERNEL(·sumFloat64AVX2, 8, PLAIN, VADDPD)
KERNEL(·prodFloat64AVX2, 8, PLAIN, VMULPD)
KERNEL(·minFloat64AVX2, 8, FLOAT_MIN, VMINPD)
KERNEL(·maxFloat64AVX2, 8, FLOAT64_MAX, VMAXPD)
KERNEL(·sumBFloat16AVX2, 2, BFLOAT16, VADDPS)
KERNEL(·prodBFloat16AVX2, 2, BFLOAT16, VMULPS)

// Results are half as wide from here on.
#undef WIDTH
#undef FIRST
#undef LAST
#undef OUT0
#undef OUT1
#undef OUT2
#undef OUT3
#define WIDTH 16
#define FIRST X0
#define LAST X1
#define OUT0 X2
#define OUT1 X3
#define OUT2 X4
#define OUT3 X5

KERNEL(·sumFloat16AVX2, 2, FLOAT16, VADDPS)
KERNEL(·prodFloat16AVX2, 2, FLOAT16, VMULPS)
