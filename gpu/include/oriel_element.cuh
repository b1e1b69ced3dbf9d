// Elements and the predefined operations on them, with the results that the CPU gives.
#pragma once

namespace oriel {

// The twins of mpi.Half and mpi.BFloat. Both round to the nearest, ties to even.
struct half {
  unsigned short bits;
  half() = default;
  __device__ half(float f) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(f)); }
  __device__ operator float() const {
    float f;
    asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(bits));
    return f;
  }
};

struct bfloat16 {
  unsigned short bits;
  bfloat16() = default;
  __device__ bfloat16(float f) {
    unsigned wide = __float_as_uint(f);
    bits = f != f ? wide >> 16 | 0x40 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

namespace detail {

using u64 = unsigned long long;

// Keeps an argument out of template deduction, so that a literal converts to the element's type.
template <class Elem> struct identity { using type = Elem; };
template <class Elem> using same = typename identity<Elem>::type;

// The values are those of package kernel.
enum op : unsigned char { sum = 1, prod, minimum, maximum, land, lor, lxor, band, bor, bxor, min_loc, max_loc, replace, no_op, compare_swap };
enum kind : unsigned char {
  k_mixed, k_bool, k_int8, k_int16, k_int32, k_int64, k_uint8, k_uint16, k_uint32, k_uint64,
  k_half, k_bfloat, k_float, k_double, k_complex64, k_complex128, k_first_pair
};

__host__ __device__ constexpr bool is_integer(kind k) { return k >= k_int8 && k <= k_uint64; }

template <class Elem> constexpr kind kind_of = k_mixed;
template <class Elem> constexpr kind kind_of<const Elem> = kind_of<Elem>;
template <class Elem> constexpr kind kind_of<volatile Elem> = kind_of<Elem>;
template <class Elem> constexpr kind kind_of<const volatile Elem> = kind_of<Elem>;
template <> constexpr kind kind_of<bool> = k_bool;
template <> constexpr kind kind_of<char> = char(-1) < 0 ? k_int8 : k_uint8;
template <> constexpr kind kind_of<signed char> = k_int8;
template <> constexpr kind kind_of<short> = k_int16;
template <> constexpr kind kind_of<int> = k_int32;
template <> constexpr kind kind_of<long> = k_int64;
template <> constexpr kind kind_of<long long> = k_int64;
template <> constexpr kind kind_of<unsigned char> = k_uint8;
template <> constexpr kind kind_of<unsigned short> = k_uint16;
template <> constexpr kind kind_of<unsigned> = k_uint32;
template <> constexpr kind kind_of<unsigned long> = k_uint64;
template <> constexpr kind kind_of<u64> = k_uint64;
template <> constexpr kind kind_of<half> = k_half;
template <> constexpr kind kind_of<bfloat16> = k_bfloat;
template <> constexpr kind kind_of<float> = k_float;
template <> constexpr kind kind_of<double> = k_double;

// An element of at most 8 bytes travels as its bits, extended with zeros.
template <class Elem>
__device__ inline u64 bits_of(Elem value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class Elem>
__device__ inline Elem from_bits(u64 bits) {
  Elem value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Sums, products, minima and maxima, and for integers the logical and bitwise operations.
template <class Elem>
__device__ inline u64 combine(op o, u64 a, u64 b) {
  Elem x = from_bits<Elem>(a), y = from_bits<Elem>(b);
  if constexpr (is_integer(kind_of<Elem>)) {
    switch (o) {
      case sum: return bits_of(Elem(a + b));
      case prod: return bits_of(Elem(a * b));
      case minimum: return x < y ? a : b;
      case maximum: return x > y ? a : b;
      case land: return a && b;
      case lor: return a || b;
      case lxor: return !a != !b;
      case band: return a & b;
      case bor: return a | b;
      default: return a ^ b;
    }
  } else {
    // Where neither is less, the union of the bits keeps a NaN a NaN, and tells the two zeros apart.
    const u64 sign = 1ULL << (8 * sizeof(Elem) - 1);
    switch (o) {
      case sum: return bits_of(Elem(x + y));
      case prod: return bits_of(Elem(x * y));
      case minimum: return x < y ? a : y < x ? b : a | b;
      default: return x > y ? a : y > x ? b : ((a | b) & ~sign) | (a & b);
    }
  }
}

template <class Elem>
__device__ inline Elem load_acquire(const Elem* from) {
  static_assert(kind_of<Elem> != k_mixed, "waits and atomics take numbers");
  u64 bits;
  if constexpr (sizeof(Elem) == 1) asm volatile("ld.acquire.sys.u8 %0, [%1];" : "=l"(bits) : "l"(from) : "memory");
  if constexpr (sizeof(Elem) == 2) asm volatile("ld.acquire.sys.u16 %0, [%1];" : "=l"(bits) : "l"(from) : "memory");
  if constexpr (sizeof(Elem) == 4) asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=l"(bits) : "l"(from) : "memory");
  if constexpr (sizeof(Elem) == 8) asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(bits) : "l"(from) : "memory");
  return from_bits<Elem>(bits);
}

__device__ inline void store_release(unsigned* to, unsigned value) {
  asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(to), "r"(value) : "memory");
}

__device__ inline void release_fence() { asm volatile("fence.acq_rel.sys;" : : : "memory"); }

// Atomically replaces an aligned element of size bytes with next(its bits), and returns its earlier bits.
// It swaps the whole word that holds the element, so a neighbour's change only makes it try again.
template <class Word, class Next>
__device__ inline u64 modify_word(void* element, unsigned size, Next next) {
  u64 address = reinterpret_cast<u64>(element);
  Word* word = reinterpret_cast<Word*>(address - address % sizeof(Word));
  unsigned shift = address % sizeof(Word) * 8;
  Word mask = Word(~0ULL >> (64 - 8 * size)) << shift;
  for (Word seen = *static_cast<volatile Word*>(word);;) {
    u64 old = (seen & mask) >> shift;
    Word wanted = (seen & ~mask) | (Word(next(old)) << shift & mask);
    Word found = wanted == seen ? seen : atomicCAS_system(word, seen, wanted);
    if (found == seen) return old;
    seen = found;
  }
}

template <class Next>
__device__ inline u64 modify(void* element, unsigned size, Next next) {
  return size == 8 ? modify_word<u64>(element, size, next) : modify_word<unsigned>(element, size, next);
}

template <op Op, class Word>
__device__ inline Word native(Word* word, Word operand, Word expected) {
  if constexpr (Op == sum) return atomicAdd_system(word, operand);
  else if constexpr (Op == band) return atomicAnd_system(word, operand);
  else if constexpr (Op == bor) return atomicOr_system(word, operand);
  else if constexpr (Op == bxor) return atomicXor_system(word, operand);
  else if constexpr (Op == replace) return atomicExch_system(word, operand);
  else return atomicCAS_system(word, expected, operand);
}

// One atomic operation on mapped memory. Where the GPU has an instruction for it, contention costs no retries.
template <op Op, class Elem>
__device__ inline Elem update(Elem* element, Elem value, Elem cond) {
  constexpr bool wide = sizeof(Elem) >= 4, integer = is_integer(kind_of<Elem>);
  static_assert(integer || Op < land || Op > bxor, "the bitwise atomics take integers");
  u64 operand = bits_of(value), expected = bits_of(cond);
  if constexpr (Op == no_op) {
    return load_acquire(element);
  } else if constexpr (wide && Op == sum && !integer) {
    return atomicAdd_system(element, value);
  } else if constexpr (sizeof(Elem) == 8) {
    return from_bits<Elem>(native<Op, u64>(reinterpret_cast<u64*>(element), operand, expected));
  } else if constexpr (wide) {
    return from_bits<Elem>(native<Op, unsigned>(reinterpret_cast<unsigned*>(element), operand, expected));
  } else {
    return from_bits<Elem>(modify(element, sizeof(Elem), [&](u64 old) {
      return Op == replace ? operand : Op == compare_swap ? (old == expected ? operand : old) : combine<Elem>(Op, old, operand);
    }));
  }
}

// Copies with count threads, of which this is number rank. Each has InFlight loads under way before its first store.
template <class Word, int InFlight>
__device__ inline void copy_as(char* to, const char* from, size_t bytes, unsigned rank, unsigned count) {
  unsigned head = min(bytes, size_t(-reinterpret_cast<u64>(to) % sizeof(Word))), tail = (bytes - head) % sizeof(Word);
#pragma unroll 1
  for (unsigned i = rank; i < head + tail; i += count) {
    size_t at = i < head ? i : bytes - tail + (i - head);
    to[at] = from[at];
  }
  Word* dst = reinterpret_cast<Word*>(to + head) + rank;
  const Word* src = reinterpret_cast<const Word*>(from + head) + rank;
  const Word* end = reinterpret_cast<const Word*>(from + bytes - tail);
#pragma unroll 1
  for (; InFlight > 1 && src + (InFlight - 1) * count < end; src += InFlight * count, dst += InFlight * count) {
    Word held[InFlight];
#pragma unroll
    for (int j = 0; j < InFlight; j++) held[j] = src[j * count];
#pragma unroll
    for (int j = 0; j < InFlight; j++) dst[j * count] = held[j];
  }
#pragma unroll 1
  for (; src < end; src += count, dst += count) *dst = *src;
}

// Uses the widest word to which both sides can be aligned.
template <int InFlight = 4>
__device__ inline void copy(void* to, const void* from, size_t bytes, unsigned rank, unsigned count) {
  u64 apart = reinterpret_cast<u64>(to) - reinterpret_cast<u64>(from);
  char* dst = static_cast<char*>(to);
  const char* src = static_cast<const char*>(from);
  if (apart % 16 == 0) {
    copy_as<uint4, InFlight>(dst, src, bytes, rank, count);
  } else if (apart % 4 == 0) {
    copy_as<unsigned, InFlight>(dst, src, bytes, rank, count);
  } else {
    copy_as<char, 1>(dst, src, bytes, rank, count);
  }
}

__device__ inline u64 now_ns() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

}  // namespace detail
}  // namespace oriel
