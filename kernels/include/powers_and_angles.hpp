// Powers, lengths and inverse angles in the manner of elementary.hpp: without branches or calls on the host.
#pragma once
#include "elementary.hpp"

namespace granum {

#if defined(__CUDACC__) || !defined(__FP_FAST_FMA)

using std::acos, std::asin, std::atan2, std::exp2, std::hypot, std::log10, std::log2, std::pow;

#else

// A number with twice the digits of a double. With these, a power that a double can hold comes out exactly.
struct Wide {
  double high, low;
};

// `large` is zero, or has at least the magnitude of `small`.
GRANUM_INLINE Wide wide_sum(double large, double small) {
  const double sum = large + small;
  return {sum, small - (sum - large)};
}

GRANUM_INLINE Wide wide_product(Wide a, Wide b) {
  const double product = a.high * b.high;
  return {product, std::fma(a.low, b.high, std::fma(a.high, b.low, std::fma(a.high, b.high, -product)))};
}

GRANUM_INLINE Wide wide_product(Wide a, double b) {
  const double product = a.high * b;
  return {product, std::fma(a.low, b, std::fma(a.high, b, -product))};
}

struct AtanhTail {  // (2 atanh(s) - 2s - 2s^3 / 3) / s^5, in s^2
  static constexpr double at(int k) { return AtanhSeries::at(k + 1); }
};

// Where the logarithm is not finite, the low part is of no use.
GRANUM_INLINE Wide wide_log(double x) {
  using F = Format<double>;
  const auto [k, f] = split_at_root_of_two(x);
  const Wide below = wide_sum(2, f);
  const double inverse = 1 / below.high, s = f * inverse;
  const double s_low = std::fma(-s, below.low, std::fma(-s, below.high, f)) * inverse, square = s * s;
  const Wide cube = wide_product(Wide{square, std::fma(s, s, -square)}, s);
  const Wide third = wide_product(cube, Wide{2.0 / 3, 0x1.5555555555555p-55});
  const double tail = std::fma(cube.high * square, polynomial<AtanhTail, 11>(square), third.low);
  const Wide series = wide_sum(2 * s, third.high), whole = wide_sum(k * F::ln2_high, series.high);
  const double slope = std::fma(square, std::fma(square, 2.0, 2.0), 2.0);
  const Wide sum = wide_sum(whole.high, std::fma(k, F::ln2_low, whole.low + series.low + std::fma(s_low, slope, tail)));
  return {with_edges_of_log(x, sum.high), sum.low};
}

GRANUM_INLINE double wide_exp(Wide x) {
  using F = Format<double>;
  const double rounded = std::fma(x.high, M_LOG2E, F::rounder), k = rounded - F::rounder;
  const double near = std::fma(k, -F::ln2_high, x.high), correction = std::fma(k, -F::ln2_low, x.low);
  const double r = near + correction, r_low = correction - (r - near);
  const Wide linear = wide_sum(1, r);
  const double rest = std::fma(r * r, polynomial<ExpSeries, 13>(r), std::fma(r_low, linear.high, linear.low));
  return scaled_exp(x.high, rounded, linear.high + rest);
}

GRANUM_INLINE double scaled_log(double x, Wide factor) {
  const Wide natural = wide_log(x), product = wide_product(natural, factor);
  return std::fabs(natural.high) < INFINITY ? product.high + product.low : natural.high;
}

GRANUM_INLINE double log2(double x) { return scaled_log(x, {M_LOG2E, 0x1.777d0ffda0d24p-56}); }
GRANUM_INLINE double log10(double x) { return scaled_log(x, {M_LOG10E, 0x1.95355baaafad3p-57}); }
GRANUM_INLINE double exp2(double x) { return wide_exp(wide_product(Wide{M_LN2, 0x1.abc9e3b39803fp-56}, x)); }
GRANUM_INLINE float log2(float x) { return float(log(double(x)) * M_LOG2E); }
GRANUM_INLINE float log10(float x) { return float(log(double(x)) * M_LOG10E); }
GRANUM_INLINE float exp2(float x) { return float(exp(x * M_LN2)); }

// `magnitude` is |x| to the power y, where the logarithm can give that.
GRANUM_INLINE double with_edges_of_pow(double x, double y, double magnitude) {
  const bool whole = std::trunc(y) == y;
  const double sign = chosen(whole & (std::trunc(0.5 * y) != 0.5 * y), -1.0, 1.0);
  magnitude = std::fabs(x) == 1 ? chosen(y == y, 1.0, y) : magnitude;
  const double negative = chosen((x < 0) & (x > -INFINITY), chosen(whole, sign, double(NAN)), sign);
  magnitude *= std::copysign(1.0, x) < 0 ? negative : 1;
  return chosen(y == 0, 1.0, x == 1 ? 1 : magnitude);
}

GRANUM_INLINE double pow(double x, double y) {
  return with_edges_of_pow(x, y, wide_exp(wide_product(wide_log(std::fabs(x)), y)));
}

GRANUM_INLINE float pow(float x, float y) { return float(with_edges_of_pow(x, y, exp(y * log(std::fabs(double(x)))))); }

GRANUM_INLINE double hypot(double x, double y) {
  const double a = std::fabs(x), b = std::fabs(y), large = a > b ? a : b;
  const double scale = large > 0x1p500 ? 0x1p-600 : large < 0x1p-450 ? 0x1p600 : 1;
  const double back = bit_cast<double>(2 * bit_cast<uint64_t>(1.0) - bit_cast<uint64_t>(scale));
  const double length = std::sqrt((a * scale) * (a * scale) + (b * scale) * (b * scale)) * back;
  return (a == INFINITY) | (b == INFINITY) ? INFINITY : length;
}

GRANUM_INLINE float hypot(float x, float y) {
  const float length = float(std::sqrt(double(x) * x + double(y) * y));
  return (std::fabs(x) == INFINITY) | (std::fabs(y) == INFINITY) ? INFINITY : length;
}

struct AtanSeries {  // (atan(z) - z) / z^3, in z^2
  static constexpr double at(int k) { return (k % 2 ? 1.0 : -1.0) / (2 * k + 3); }
};

// The angle is a whole number of eighths of a turn, and a rest of at most a sixteenth.
template <class T>
GRANUM_INLINE T atan2(T y, T x) {
  constexpr bool single = sizeof(T) == 4;
  constexpr T eighth = T(M_PI_4), eighth_low = T((M_PI_4 - eighth) + 0x1.1a62633145c07p-55);
  const T a = std::fabs(y), b = std::fabs(x), small = a > b ? b : a, large = a > b ? a : b;
  const bool diagonal = (small > T(M_SQRT2 - 1) * large) | (small == T(INFINITY));
  const T scale = large > 1 ? T(0.5) : T(1);  // against overflow
  T z = (diagonal ? (small - large) * scale : small) / (diagonal ? small * scale + large * scale : large);
  z = small == large ? 0 : z;
  T rest = std::fma(z * z * z, polynomial<AtanSeries, single ? 8 : 20>(z * z), z), eighths = diagonal ? 1 : 0;
  rest = a > b ? -rest : rest, eighths = a > b ? 2 - eighths : eighths;
  const bool left = std::copysign(T(1), x) < 0;
  rest = left ? -rest : rest, eighths = left ? 4 - eighths : eighths;
  const T angle = std::copysign(std::fma(eighths, eighth, std::fma(eighths, eighth_low, rest)), y);
  return (x != x) | (y != y) ? x + y : angle;
}

template <class T>
GRANUM_INLINE T asin(T x) { return granum::atan2(x, std::sqrt(std::fma(-x, x, T(1)))); }
template <class T>
GRANUM_INLINE T acos(T x) { return granum::atan2(std::sqrt(std::fma(-x, x, T(1))), x); }

#endif

}  // namespace granum
