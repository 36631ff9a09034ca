// Functions that come from glibc's vector library where it is there. Scalar calls and vectors of every width all go
// to one routine of it (see vector_math.cpp), so an element's bits do not depend on its place in a loop.
// Functions whose exact results programs rely on, such as pow and log10, are not among them.
#pragma once
#include "numbers.hpp"

#define GRANUM_VECTOR_FUNCTIONS(each) \
  each(sin) each(cos) each(tan) each(sinh) each(cosh) each(tanh) each(atan) each(expm1) each(log1p) each(erf) each(erfc)

#if defined(__AVX2__) && defined(__GLIBC__) && !defined(__CUDACC__) && !defined(__clang__)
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
namespace library {
GRANUM_VECTOR_FUNCTIONS(GRANUM_DECLARE)
}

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
