// Complex arithmetic as NumPy does it.
#pragma once
#include "arithmetic.hpp"
#include "elementary.hpp"
#include "vector_math.hpp"

namespace granum {

#define GRANUM_COMPLEX template <class T> GRANUM_INLINE

GRANUM_COMPLEX complex<T> operator+(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
GRANUM_COMPLEX complex<T> operator-(complex<T> a, complex<T> b) { return {a.re - b.re, a.im - b.im}; }
GRANUM_COMPLEX complex<T> operator-(complex<T> a) { return {-a.re, -a.im}; }
GRANUM_COMPLEX complex<T> operator*(complex<T> a, complex<T> b) {
  return {times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re)};
}

// Smith's method: scaling by the larger part of the divisor avoids needless overflow.
GRANUM_COMPLEX complex<T> operator/(complex<T> a, complex<T> b) {
  const bool wide = std::fabs(b.re) >= std::fabs(b.im), zero = std::fabs(b.re) + std::fabs(b.im) == 0;
  const T large = wide ? b.re : b.im, small = wide ? b.im : b.re;
  const T ratio = small / large, scale = 1 / (large + small * ratio);
  const T less_re = times(a.re, ratio), less_im = times(a.im, ratio);
  const T re = wide ? a.re + less_im : less_re + a.im, im = wide ? a.im - less_re : less_im - a.re;
  return {zero ? a.re * T(INFINITY) : times(re, scale), zero ? a.im * T(INFINITY) : times(im, scale)};
}

// `hypot` in a form that vectorises, within a rounding or two.
GRANUM_COMPLEX T length(complex<T> a) {
  const T re = std::fabs(a.re), im = std::fabs(a.im), large = re > im ? re : im, small = re > im ? im : re;
  const T ratio = large == 0 ? small : small / large;
  return (re == T(INFINITY)) | (im == T(INFINITY)) ? T(INFINITY) : large * std::sqrt(1 + ratio * ratio);
}

// Order is by real part, then by imaginary part; a NaN in either makes every comparison false.
GRANUM_COMPLEX bool operator==(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
GRANUM_COMPLEX bool operator!=(complex<T> a, complex<T> b) { return !(a == b); }
GRANUM_COMPLEX bool operator<(complex<T> a, complex<T> b) {
  return (a.re < b.re && a.im == a.im && b.im == b.im) || (a.re == b.re && a.im < b.im);
}
GRANUM_COMPLEX bool operator<=(complex<T> a, complex<T> b) { return a < b || a == b; }
GRANUM_COMPLEX bool operator>(complex<T> a, complex<T> b) { return b < a; }
GRANUM_COMPLEX bool operator>=(complex<T> a, complex<T> b) { return b <= a; }

// Part by part, which vectorises.
GRANUM_COMPLEX complex<T> where(bool condition, complex<T> a, complex<T> b) {
  return {condition ? a.re : b.re, condition ? a.im : b.im};
}

GRANUM_COMPLEX complex<T> scaled(complex<T> a, double factor) {
  return {times(a.re, T(factor)), times(a.im, T(factor))};
}

GRANUM_COMPLEX complex<T> sign(complex<T> a) {
  const T size = std::hypot(a.re, a.im);
  if (size == 0) return {0, 0};
  if (std::isinf(a.re) && std::isinf(a.im)) return {T(NAN), T(NAN)};
  if (std::isinf(a.re)) return {std::copysign(T(1), a.re), 0};
  if (std::isinf(a.im)) return {0, std::copysign(T(1), a.im)};
  return {a.re / size, a.im / size};
}

// A length that would overflow by itself goes in as two factors, since the sine or the cosine may be small.
GRANUM_COMPLEX complex<T> complex_exp(complex<T> a) {
  const bool large = a.re > (sizeof(T) == 4 ? 88 : 709);
  const T first = granum::exp(large ? a.re / 2 : a.re), second = large ? first : T(1);
  T re = times(granum::cos(a.im) * first, second), im = times(granum::sin(a.im) * first, second);
  const bool endless = (std::fabs(a.re) == T(INFINITY)) & !(std::fabs(a.im) < T(INFINITY));
  re = endless ? first : re, im = endless & (a.re < 0) ? T(0) : im;
  return {re, a.im == 0 ? a.im : im};
}

GRANUM_COMPLEX complex<T> expm1(complex<T> a) {
  const T sine = std::sin(a.im / 2);
  return {std::expm1(a.re) * std::cos(a.im) - 2 * sine * sine, std::exp(a.re) * std::sin(a.im)};
}

GRANUM_COMPLEX complex<T> log1p(complex<T> a) {
  return {std::log(std::hypot(a.re + 1, a.im)), std::atan2(a.im, a.re + 1)};
}

#undef GRANUM_COMPLEX

}  // namespace granum
