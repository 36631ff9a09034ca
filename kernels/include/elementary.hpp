// Elementary functions without branches or calls, so that host loops vectorise. The vector body and the
// scalar tail of a loop run the same operations: an element's bits do not depend on its place.
#pragma once
#include "numbers.hpp"

namespace granum {

#ifdef __CUDACC__

template <class T>
GRANUM_INLINE T exp(T x) { return std::exp(x); }
template <class T>
GRANUM_INLINE T log(T x) { return std::log(x); }

#else

template <class T>
struct Format;

// ln 2 is split so that a whole multiple of its high part is exact. Adding `rounder` leaves a whole number in the low bits.
template <>
struct Format<double> {
  using Bits = uint64_t;
  static constexpr int fraction = 52, bias = 1023, exp_terms = 12, log_terms = 10;
  static constexpr double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;
  static constexpr double exp_lowest = -746, exp_highest = 710, smallest_normal = 0x1p-1022, rounder = 0x3p51;
};

template <>
struct Format<float> {
  using Bits = uint32_t;
  static constexpr int fraction = 23, bias = 127, exp_terms = 6, log_terms = 4;
  static constexpr float ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
  static constexpr float exp_lowest = -104, exp_highest = 89, smallest_normal = 0x1p-126f, rounder = 0x3p22f;
};

template <class T>
GRANUM_INLINE T multiply_add(T a, T b, T c) {
#ifdef __FP_FAST_FMA
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

// The sum of Series::at(First + 2k) * square^k.
template <class Series, int First, int End, class T>
GRANUM_INLINE T every_other_term(T square) {
  constexpr T coefficient = T(Series::at(First));
  if constexpr (First + 2 >= End) return coefficient;
  else return multiply_add(every_other_term<Series, First + 2, End>(square), square, coefficient);
}

// Even and odd terms are two chains that the processor runs side by side.
template <class Series, int Terms, class T>
GRANUM_INLINE T polynomial(T x) {
  return multiply_add(every_other_term<Series, 1, Terms>(x * x), x, every_other_term<Series, 0, Terms>(x * x));
}

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

struct ExpSeries {  // (exp(r) - 1 - r) / r^2
  static constexpr double at(int k) { return 1 / factorial(k + 2); }
};

struct AtanhSeries {  // (2 atanh(s) - 2s) / s^3, in s^2
  static constexpr double at(int k) { return 2.0 / (2 * k + 3); }
};

// exp(x) is `power` times 2^k. That goes in as two factors, so that subnormal results and overflow come out right.
template <class T>
GRANUM_INLINE T scaled_exp(T x, T k_and_rounder, T power) {
  using F = Format<T>;
  using Bits = typename F::Bits;
  const Bits twice = bit_cast<Bits>(k_and_rounder) - bit_cast<Bits>(F::rounder) + 2 * F::bias, first = twice >> 1;
  T result = power * bit_cast<T>(first << F::fraction) * bit_cast<T>((twice - first) << F::fraction);
  result = x < F::exp_lowest ? T(0) : result;
  return x > F::exp_highest ? T(INFINITY) : result;
}

template <class T>
GRANUM_INLINE T exp(T x) {
  using F = Format<T>;
  const T rounded = multiply_add(x, T(M_LOG2E), F::rounder), k = rounded - F::rounder;
  const T r = multiply_add(k, -F::ln2_low, multiply_add(k, -F::ln2_high, x));
  return scaled_exp(x, rounded, 1 + multiply_add(r * r, polynomial<ExpSeries, F::exp_terms>(r), r));
}

// 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
template <class T>
struct Split {
  T k, f;
};

template <class T>
GRANUM_INLINE Split<T> split_at_root_of_two(T x) {
  using F = Format<T>;
  using Bits = typename F::Bits;
  constexpr Bits unit = Bits(1) << F::fraction;
  const bool tiny = x < F::smallest_normal;
  const Bits root = bit_cast<Bits>(T(M_SQRT1_2));
  const Bits moved = bit_cast<Bits>(x * (tiny ? T(unit) : T(1))) + (bit_cast<Bits>(T(1)) - root);
  const T biased = bit_cast<T>(bit_cast<Bits>(T(unit)) | moved >> F::fraction) - T(unit);
  return {biased - (tiny ? T(F::bias + F::fraction) : T(F::bias)), bit_cast<T>((moved & (unit - 1)) + root) - 1};
}

template <class T>
GRANUM_INLINE T with_edges_of_log(T x, T result) {
  result = x < T(INFINITY) ? result : x;
  result = x < 0 ? T(NAN) : result;
  return x == 0 ? -T(INFINITY) : result;
}

template <class T>
GRANUM_INLINE T log(T x) {
  using F = Format<T>;
  const auto [k, f] = split_at_root_of_two(x);
  const T s = f / (2 + f), half_square = T(0.5) * f * f;
  const T tail = multiply_add(s * s, polynomial<AtanhSeries, F::log_terms>(s * s), half_square);
  return with_edges_of_log(x, multiply_add(k, F::ln2_high, f - (half_square - multiply_add(s, tail, k * F::ln2_low))));
}

#endif

}  // namespace granum
