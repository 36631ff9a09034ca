// The scalar and vector entry points that vector_math.hpp promises, named as the x86 vector function ABI demands.
#define GRANUM_DEFINES_VECTOR_MATH
#include "vector_math.hpp"

#ifdef GRANUM_HAS_VECTOR_MATH
#include <immintrin.h>

// Runs a 256-bit routine over a value of any width, repeating a narrower one.
template <class Value, class Vector>
static inline Value through(Vector routine(Vector), Value value) {
  constexpr size_t width = sizeof(Value) < sizeof(Vector) ? sizeof(Vector) : sizeof(Value);
  Vector vectors[width / sizeof(Vector)];
  for (size_t at = 0; at < width; at += sizeof(Value)) memcpy(reinterpret_cast<char*>(vectors) + at, &value, sizeof(Value));
  for (Vector& vector : vectors) vector = routine(vector);
  memcpy(&value, vectors, sizeof(Value));
  return value;
}

#define ENTRY(entry, Value, routine) \
  extern "C" Value entry(Value x) { return through(routine, x); }

#ifdef __AVX512F__
#define WIDEST_ENTRIES(name)                                \
  ENTRY(_ZGVeN8v_granum_##name, __m512d, _ZGVdN4v_##name)   \
  ENTRY(_ZGVeN16v_granum_##name##f, __m512, _ZGVdN8v_##name##f)
#else
#define WIDEST_ENTRIES(name)
#endif

#define ENTRIES(name)                                                                                 \
  extern "C" __m256d _ZGVdN4v_##name(__m256d);                                                        \
  extern "C" __m256 _ZGVdN8v_##name##f(__m256);                                                       \
  extern "C" double granum_##name(double x) { return _ZGVdN4v_##name(_mm256_set1_pd(x))[0]; }         \
  extern "C" float granum_##name##f(float x) { return _ZGVdN8v_##name##f(_mm256_set1_ps(x))[0]; }     \
  extern "C" __m256d _ZGVdN4v_granum_##name(__m256d x) { return _ZGVdN4v_##name(x); }                 \
  extern "C" __m256 _ZGVdN8v_granum_##name##f(__m256 x) { return _ZGVdN8v_##name##f(x); }             \
  ENTRY(_ZGVbN2v_granum_##name, __m128d, _ZGVdN4v_##name)                                             \
  ENTRY(_ZGVbN4v_granum_##name##f, __m128, _ZGVdN8v_##name##f)                                        \
  WIDEST_ENTRIES(name)

GRANUM_VECTOR_FUNCTIONS(ENTRIES)

template <class T, class Vector>
static GRANUM_INLINE Vector fmod_of_lanes(Vector a, Vector b) {
  constexpr int lanes = sizeof(Vector) / sizeof(T);
  T sizes[lanes], periods[lanes], rests[lanes];
  memcpy(sizes, &a, sizeof(Vector)), memcpy(periods, &b, sizeof(Vector));
  std::conditional_t<sizeof(T) == 4, int32_t, int64_t> unsure = 0;
#pragma omp simd reduction(| : unsure)
  for (int lane = 0; lane < lanes; ++lane) {
    rests[lane] = granum::near_fmod(sizes[lane], periods[lane]);
    unsure |= rests[lane] != rests[lane];
  }
  if (unsure) for (int lane = 0; lane < lanes; ++lane) rests[lane] = granum::scalar_fmod(sizes[lane], periods[lane]);
  memcpy(&a, rests, sizeof(Vector));
  return a;
}

#define FMOD_ENTRIES(isa, doubles, floats, Vector)                                                                       \
  extern "C" Vector##d _ZGV##isa##N##doubles##vv_granum_fmod(Vector##d a, Vector##d b) { return fmod_of_lanes<double>(a, b); } \
  extern "C" Vector _ZGV##isa##N##floats##vv_granum_fmodf(Vector a, Vector b) { return fmod_of_lanes<float>(a, b); }

extern "C" double granum_fmod(double a, double b) { return granum::scalar_fmod(a, b); }
extern "C" float granum_fmodf(float a, float b) { return granum::scalar_fmod(a, b); }
FMOD_ENTRIES(b, 2, 4, __m128)
FMOD_ENTRIES(d, 4, 8, __m256)
#ifdef __AVX512F__
FMOD_ENTRIES(e, 8, 16, __m512)
#endif
#endif
