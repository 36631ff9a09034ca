// Integer and real operations whose NumPy meaning differs from C++'s.
#pragma once
#include "numbers.hpp"
#include "vector_math.hpp"

namespace granum {

// Rounded by itself. Whatever its flags say, GCC 12 fuses products with sums and differences that lie side by side.
template <class T>
GRANUM_INLINE T times(T a, T b) {
#if !defined(__CUDACC__) && !defined(__clang__) && __GNUC__ >= 12
  return __builtin_assoc_barrier(a * b);
#else
  return a * b;
#endif
}

template <class T>
GRANUM_INLINE T wrapping_negative(T a) {
  return T(0 - std::make_unsigned_t<T>(a));
}

// For indices, which are never negative: most fit the much faster 32-bit division.
GRANUM_INLINE int64_t quotient(int64_t a, int64_t b) {
  return (a | b) >> 32 ? a / b : int64_t(uint32_t(a) / uint32_t(b));
}

template <class T>
GRANUM_INLINE T fmod(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return library::fmod(a, b);
  else return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T>
GRANUM_INLINE T remainder(T a, T b) {
  const T rest = granum::fmod(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    return rest == 0 ? std::copysign(T(0), b) : rest * std::copysign(T(1), b) < 0 ? rest + b : rest;
  } else {
    return rest != 0 && (rest < 0) != (b < 0) ? T(rest + b) : rest;
  }
}

template <class T>
GRANUM_INLINE T floor_divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    const T rest = library::fmod(a, b), ratio = a / b;
    const T nearly = (a - rest) / b - (rest * std::copysign(T(1), b) < 0 ? T(1) : T(0)), whole = std::floor(nearly);
    const T rounded = nearly - whole > T(0.5) ? whole + 1 : whole;
    return chosen(b == 0, ratio, nearly == 0 ? std::copysign(T(0), ratio) : rounded);
  } else {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == T(-1)) return wrapping_negative(a);
    return T(a / b - (a % b != 0 && (a < 0) != (b < 0)));
  }
}

// `remainder` for the loop of a map. No vector unit divides integers, and one such division keeps a whole loop scalar.
GRANUM_INLINE int64_t modulo(int64_t a, int64_t b) {
#if defined(__AVX512DQ__) && !defined(__CUDACC__)
  // Both estimates of the quotient fall short: the first by less than 2^15, and the second by at most 1.
  const uint64_t period = b < 0 ? 0 - uint64_t(b) : uint64_t(b) + (b == 0);
  const double inverse = (1 - 0x1p-50) / double(period);
  uint64_t rest = a < 0 ? 0 - uint64_t(a) : uint64_t(a);
  rest -= uint64_t(double(rest) * inverse) * period;
  rest -= uint64_t(double(rest) * inverse) * period;
  rest -= rest >= period ? period : 0;
  rest = ((a ^ b) < 0) & (rest != 0) ? period - rest : rest;
  return int64_t(b < 0 ? 0 - rest : rest);
#else
  return remainder(a, b);
#endif
}

template <class T>
GRANUM_INLINE T integer_power(T base, T exponent) {
  uint64_t result = 1, square = uint64_t(base);
  for (auto rest = std::make_unsigned_t<T>(exponent); rest; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return T(result);
}

template <class T>
GRANUM_INLINE T left_shift(T a, T b) {
  return uint64_t(b) < 8 * sizeof(T) ? T(uint64_t(a) << b) : T(0);
}

template <class T>
GRANUM_INLINE T right_shift(T a, T b) {
  return uint64_t(b) < 8 * sizeof(T) ? T(a >> b) : T(a < 0 ? -1 : 0);
}

template <class T>
GRANUM_INLINE uint64_t magnitude(T a) {
  return a < 0 ? 0 - uint64_t(a) : uint64_t(a);
}

GRANUM_INLINE uint64_t gcd(uint64_t a, uint64_t b) {
  while (b) {
    const uint64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

GRANUM_INLINE uint64_t lcm(uint64_t a, uint64_t b) { return a && b ? a / gcd(a, b) * b : 0; }

GRANUM_INLINE int count_bits(uint64_t a) {
#ifdef __CUDA_ARCH__
  return __popcll(a);
#else
  return __builtin_popcountll(a);
#endif
}

GRANUM_INLINE uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return uint64_t((unsigned __int128)a * b >> 64);
#endif
}

// -1, 0 or 1 as a is below, at or above b, also for a signed and an unsigned 64-bit integer.
template <class A, class B>
GRANUM_INLINE int order(A a, B b) {
  if ((a < 0) != (b < 0)) return a < 0 ? -1 : 1;
  return (uint64_t(a) > uint64_t(b)) - (uint64_t(a) < uint64_t(b));
}

template <class T>
GRANUM_INLINE T logaddexp(T a, T b) {
  if (a == b) return a + T(M_LN2);
  return (a > b ? a : b) + std::log1p(std::exp(-std::fabs(a - b)));
}

template <class T>
GRANUM_INLINE T logaddexp2(T a, T b) {
  if (a == b) return a + 1;
  return (a > b ? a : b) + T(M_LOG2E) * std::log1p(std::exp2(-std::fabs(a - b)));
}

template <class T>
GRANUM_INLINE T ldexp(T a, int64_t exponent) {
  return std::ldexp(a, int(exponent > 9999 ? 9999 : exponent < -9999 ? -9999 : exponent));
}

template <class T>
GRANUM_INLINE T mantissa(T a) {
  int ignored;
  return std::frexp(a, &ignored);
}

template <class T>
GRANUM_INLINE int exponent(T a) {
  int result;
  std::frexp(a, &result);
  return std::isfinite(a) ? result : 0;
}

template <class T>
GRANUM_INLINE T nextafter(T a, T b) {
  return std::nextafter(a, b);
}

GRANUM_INLINE half nextafter(half a, half b) {
  const float from = widen(a), to = widen(b);
  if (from != from || to != to) return narrow(from + to);
  if (from == to) return a;
  if (from == 0) return {uint16_t((b.bits & 0x8000) | 1)};
  return {uint16_t(a.bits + ((from < to) == (from > 0) ? 1 : -1))};
}

template <class T>
GRANUM_INLINE T spacing(T a) {
  return std::nextafter(a, a < 0 ? -T(INFINITY) : T(INFINITY)) - a;
}

GRANUM_INLINE half spacing(half a) {
  return narrow(std::isinf(widen(a)) ? NAN : widen(nextafter(a, half{0x7c00})) - widen(a));
}

// Asks for a line in the second level of the cache.
GRANUM_INLINE void prefetch(const char* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#else
  __builtin_prefetch(address, 0, 2);
  asm("");  // or GCC drops a function that does nothing else
#endif
}

}  // namespace granum
