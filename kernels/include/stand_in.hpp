// Lets NVRTC, which cannot read Kokkos or the C++ library, compile the text of a kernel as it is. All functions are
// then device functions, the entry point too: each thread makes the functor for itself, and runs its own items.
#pragma once

#define KOKKOS_VERSION 99999

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using uintptr_t = uint64_t;

#ifdef GRANUM_COMPLEX_FUNCTIONS  // this library takes longer than all the rest
#include <cuda/std/complex>
#endif

#undef INFINITY
#undef NAN
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define M_PI 3.14159265358979323846
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765

namespace std {

using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign, ::cos, ::cosh, ::erf,
    ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::floor, ::fma, ::fmod, ::frexp, ::hypot, ::isfinite, ::isinf, ::isnan,
    ::ldexp, ::lgamma, ::log, ::log10, ::log1p, ::log2, ::nextafter, ::pow, ::rint, ::sin, ::sinh, ::sqrt, ::tan,
    ::tanh, ::tgamma, ::trunc;

template <bool First, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool First, class A, class B> using conditional_t = typename conditional<First, A, B>::type;

template <class A, class B> constexpr bool is_same_v = false;
template <class A> constexpr bool is_same_v<A, A> = true;
template <class T, class... Kinds> constexpr bool is_among = (is_same_v<const T, const Kinds> || ...);
template <class T> constexpr bool is_pointer_v = false;
template <class T> constexpr bool is_pointer_v<T*> = true;
template <class T> constexpr bool is_floating_point_v = is_among<T, float, double>;
template <class T> constexpr bool is_signed_v = is_among<T, int8_t, int16_t, int32_t, long, int64_t, float, double>;
template <class T> constexpr bool is_integral_v =
    is_among<T, bool, int8_t, int16_t, int32_t, long, int64_t, uint8_t, uint16_t, uint32_t, unsigned long, uint64_t>;
template <class T> using make_unsigned_t = conditional_t<sizeof(T) == 1, uint8_t,
    conditional_t<sizeof(T) == 2, uint16_t, conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

template <class T, T... Numbers> struct integer_sequence {};
template <class T, T Count, T... Numbers> struct counting : counting<T, Count - 1, Count - 1, Numbers...> {};
template <int... Numbers> struct counting<int, 0, Numbers...> { using type = integer_sequence<int, Numbers...>; };
template <class T, T Count> using make_integer_sequence = typename counting<T, Count>::type;

}  // namespace std

#include "arithmetic.hpp"
#include "complex.hpp"
#include "device.hpp"
#include "powers_and_angles.hpp"
#include "vector_math.hpp"

namespace granum {

struct Stream {
  Meeting* meeting;
};

template <int Count>
struct Words {
  int64_t values[Count];
};

GRANUM_FUNCTION int64_t own_thread() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

template <class Functor>
GRANUM_FUNCTION const char* parallel_for(const char*, const Arguments& arguments, Stream*, const Functor& functor) {
  if (own_thread() < arguments.end - arguments.begin) functor(arguments.begin + own_thread());
  return nullptr;
}

template <int Threads, class Functor>
GRANUM_FUNCTION const char* parallel_teams(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) {
  return parallel_for(label, arguments, stream, functor);
}

template <class Functor>
GRANUM_FUNCTION const char* parallel_reduce(const char*, const Arguments& arguments, Stream* stream, const Functor& functor) {
  if (own_thread() < reducing_threads(arguments.end - arguments.begin))
    Reducing<Functor>{functor, arguments.begin, arguments.end, stream->meeting}(own_thread());
  return nullptr;
}

}  // namespace granum

// Goes before the kernel's text. `count` is that of its words, once the host has looked them up in the table.
#define GRANUM_STAND_IN(symbol, count, threads)                                                \
  extern "C" GRANUM_FUNCTION const char* symbol(const int64_t*, const char*, granum::Stream*); \
  extern "C" __global__ __launch_bounds__(threads, 1)                                          \
  void stand_in(const granum::Words<count> words, granum::Stream stream) {                     \
    symbol(words.values, nullptr, &stream);                                                    \
  }
