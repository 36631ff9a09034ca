// Functions that come from glibc's vector library where it is there. Scalar calls and vectors of every width all go
// to one routine of it (see vector_math.cpp), so an element's bits do not depend on its place in a loop.
// Functions whose exact results programs rely on, such as pow and log10, are not among them.
#pragma once
#include "numbers.hpp"

#define GRANUM_VECTOR_FUNCTIONS(each) \
  each(sin) each(cos) each(tan) each(sinh) each(cosh) each(tanh) each(atan) each(expm1) each(log1p) each(erf) each(erfc)

#if defined(__AVX2__) && defined(__GLIBC__) && !defined(__CUDACC__) && !defined(__clang__) && !defined(GRANUM_NO_LIBRARY)
#if __GLIBC_PREREQ(2, 35)
#define GRANUM_HAS_VECTOR_MATH
#endif
#endif

#if defined(GRANUM_DEFINES_VECTOR_MATH)
#define GRANUM_DECLARE(name)
#elif defined(GRANUM_HAS_VECTOR_MATH)
#define GRANUM_DECLARE(name)                                                              \
  extern "C" double granum_##name(double) __attribute__((simd("notinbranch"), const));    \
  extern "C" float granum_##name##f(float) __attribute__((simd("notinbranch"), const));   \
  GRANUM_INLINE double name(double x) { return granum_##name(x); }                        \
  GRANUM_INLINE float name(float x) { return granum_##name##f(x); }
#else
#define GRANUM_DECLARE(name)                                   \
  GRANUM_INLINE double name(double x) { return std::name(x); } \
  GRANUM_INLINE float name(float x) { return std::name(x); }
#endif

namespace granum {

// `fmod` by one division, which is exact while the quotient is a whole number of the type. Beyond that it gives NaN.
template <class T>
GRANUM_INLINE T near_fmod(T a, T b) {
  const T size = std::fabs(a), period = std::fabs(b), turns = std::trunc(size / period);
  const T rest = std::fma(-turns, period, size);
  return turns < T(sizeof(T) == 4 ? 0x1p23 : 0x1p52) ? std::copysign(rest < 0 ? rest + period : rest, a) : T(NAN);
}

template <class T>
GRANUM_INLINE T scalar_fmod(T a, T b) {
#if defined(__FP_FAST_FMA) && !defined(__CUDACC__)
  if (const T rest = near_fmod(a, b); rest == rest) return rest;
#endif
  return std::fmod(a, b);
}

namespace library {
GRANUM_VECTOR_FUNCTIONS(GRANUM_DECLARE)

#if defined(GRANUM_HAS_VECTOR_MATH) && !defined(GRANUM_DEFINES_VECTOR_MATH)
extern "C" double granum_fmod(double, double) __attribute__((simd("notinbranch"), const));
extern "C" float granum_fmodf(float, float) __attribute__((simd("notinbranch"), const));
GRANUM_INLINE double fmod(double a, double b) { return granum_fmod(a, b); }
GRANUM_INLINE float fmod(float a, float b) { return granum_fmodf(a, b); }
#else
template <class T>
GRANUM_INLINE T fmod(T a, T b) { return scalar_fmod(a, b); }
#endif
}  // namespace library

#ifndef GRANUM_DEFINES_VECTOR_MATH
using library::atan, library::cosh, library::erf, library::erfc, library::expm1, library::log1p, library::sinh,
    library::tan, library::tanh;

// At their peaks the vector library's sine and cosine may be a rounding too large, or two too small. Programs take
// `cos(k * pi)` for a sign, so whatever comes that near counts as the peak.
template <class T>
GRANUM_INLINE T within_one(T x) {
#ifdef GRANUM_HAS_VECTOR_MATH
  constexpr T peak = 1 - T(sizeof(T) == 4 ? 0x1p-23 : 0x1p-52);
#else
  constexpr T peak = 1;
#endif
  return x >= peak ? T(1) : x <= -peak ? T(-1) : x;
}
template <class T>
GRANUM_INLINE T sin(T x) { return within_one(library::sin(x)); }
template <class T>
GRANUM_INLINE T cos(T x) { return within_one(library::cos(x)); }
#endif
}  // namespace granum
#undef GRANUM_DECLARE
