// The element types that C++ lacks, and conversions between all of them as NumPy does them.
#pragma once
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define GRANUM_INLINE __host__ __device__ __forceinline__
#else
#define GRANUM_INLINE inline __attribute__((always_inline))
#endif

namespace granum {

template <class To, class From>
GRANUM_INLINE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

// `condition ? a : b` by bits. GCC 12 vectorises no loop that chooses by a joined condition which is the same in all
// turns, as one on a constant operand is.
template <class T>
GRANUM_INLINE T chosen(bool condition, T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const Bits mask = Bits(0) - condition;
  return bit_cast<T>(Bits((bit_cast<Bits>(a) & mask) | (bit_cast<Bits>(b) & ~mask)));
}

// Storage only: arithmetic widens to float and rounds back after each operation.
struct half {
  uint16_t bits;
};

GRANUM_INLINE float widen(half value) {
  const uint32_t sign = uint32_t(value.bits & 0x8000) << 16, rest = uint32_t(value.bits & 0x7fff) << 13;
  const uint32_t normal = rest + (112u << 23);
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(normal + (1u << 23)) - 0x1p-14f);
  return bit_cast<float>(sign | (rest >= 0x0f800000 ? rest | 0x7f800000 : rest < 0x00800000 ? subnormal : normal));
}

GRANUM_INLINE half narrow(float value) {
  const uint32_t bits = bit_cast<uint32_t>(value), rest = bits & 0x7fffffff;
  // Adding one half leaves a subnormal's rounded bits at the bottom of the sum.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(rest) + 0.5f) - 0x3f000000;
  const uint32_t normal = (rest - (112u << 23) + 0xfff + ((rest >> 13) & 1)) >> 13;
  const uint32_t special = rest > 0x7f800000 ? 0x7e00 : 0x7c00;
  return {uint16_t((bits >> 16 & 0x8000) | (rest >= 0x47800000 ? special : rest < 0x38800000 ? subnormal : normal))};
}

GRANUM_INLINE half narrow(double value) {
  // Rounding to odd first keeps the two roundings from adding up.
  const float near = float(value);
  const uint32_t truncated = bit_cast<uint32_t>(near) - (std::fabs(double(near)) > std::fabs(value));
  return narrow(bit_cast<float>(truncated | (double(near) != value)));
}

template <class T>
struct complex {
  T re, im;
};

template <class T>
constexpr bool is_complex = false;
template <class T>
constexpr bool is_complex<complex<T>> = true;

// C++ leaves a value that does not fit undefined. Here it is the lowest integer, as in NumPy on x86.
template <class Signed, class Real>
GRANUM_INLINE Signed truncated(Real value) {
  constexpr Real edge = Real(uint64_t(1) << (8 * sizeof(Signed) - 1));
  return Signed(std::fabs(value) < edge ? value : -edge);
}

template <class To, class From>
GRANUM_INLINE To cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, half>) {
    return cast<To>(widen(value));
  } else if constexpr (is_complex<To>) {
    using Part = decltype(To::re);
    if constexpr (is_complex<From>) return To{Part(value.re), Part(value.im)};
    else return To{cast<Part>(value), Part(0)};
  } else if constexpr (is_complex<From>) {
    if constexpr (std::is_same_v<To, bool>) return value.re != 0 || value.im != 0;
    else return cast<To>(value.re);
  } else if constexpr (std::is_same_v<To, half>) {
    if constexpr (std::is_same_v<From, double>) return narrow(value);
    else return narrow(float(value));
  } else if constexpr (std::is_same_v<From, bool> && std::is_floating_point_v<To>) {
    return value ? To(1) : To(0);  // GCC 12 does not vectorise the conversion
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    // Narrow and unsigned types wrap a wider signed one.
    if constexpr (sizeof(To) < 4 || std::is_same_v<To, int32_t>) return To(truncated<int32_t>(value));
    else if constexpr (sizeof(To) == 4 || std::is_signed_v<To>) return To(truncated<int64_t>(value));
    else return value >= From(0x1p63) ? To(truncated<int64_t>(value - From(0x1p63))) ^ To(1) << 63 : To(truncated<int64_t>(value));
  } else {
    return To(value);
  }
}

}  // namespace granum
