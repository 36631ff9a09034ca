// Complex functions from the platform's C++ library. That is slow to compile, so only kernels that need it have it.
#pragma once
#include "complex.hpp"

#ifdef __CUDACC__
#ifndef __CUDACC_RTC__
#include <cuda/std/complex>
#endif
namespace granum { namespace platform = cuda::std; }
#else
#include <complex>
namespace granum { namespace platform = std; }
#endif

namespace granum {

template <class T>
GRANUM_INLINE platform::complex<T> to_platform(complex<T> a) { return {a.re, a.im}; }
template <class T>
GRANUM_INLINE complex<T> from_platform(platform::complex<T> a) { return {a.real(), a.imag()}; }

template <class T>
GRANUM_INLINE complex<T> power(complex<T> a, complex<T> b) {
  const complex<T> one{1, 0};
  if (b.re == 0 && b.im == 0) return one;
  if (a.re == 0 && a.im == 0) return b.re > 0 ? complex<T>{0, 0} : complex<T>{T(NAN), T(NAN)};
  if (b.im != 0 || std::fabs(b.re) >= 100 || b.re != std::floor(b.re))
    return from_platform(platform::pow(to_platform(a), to_platform(b)));
  // Small whole exponents multiply out, which keeps Gaussian integers exact.
  complex<T> result = one;
  bool started = false;
  for (int rest = int(std::fabs(b.re)); rest; rest >>= 1, a = a * a) {
    if (rest & 1) result = started ? result * a : a;
    started |= rest & 1;
  }
  return b.re < 0 ? one / result : result;
}

}  // namespace granum
