// Hands a functor to Kokkos on OpenMP. The Kokkos dispatch is instantiated once, in start.cpp, over functions that
// run a stretch of the range: instantiating it in each module would take most of the module's compile time.
#pragma once
#include "arguments.hpp"

#define GRANUM_FUNCTION GRANUM_INLINE
#ifdef __clang__
#define GRANUM_SIMD _Pragma("clang loop vectorize(assume_safety)")
#define GRANUM_INTERLEAVE GRANUM_SIMD _Pragma("clang loop interleave_count(4)")
#define GRANUM_STORE_PAST_CACHE(target, vector) __builtin_nontemporal_store(vector, target)
#else
#define GRANUM_SIMD _Pragma("GCC ivdep")
#define GRANUM_INTERLEAVE GRANUM_SIMD _Pragma("GCC unroll 4")
#define GRANUM_STORE_PAST_CACHE __builtin_ia32_movntdq256
#endif
#define GRANUM_UNROLL _Pragma("GCC unroll 16")

namespace granum {

constexpr size_t line_bytes = 64;

template <class T>
GRANUM_INLINE int64_t past_line_start(const T* element) {
  return reinterpret_cast<uintptr_t>(element) % line_bytes / sizeof(T);
}

// Whole lines go straight to memory. An ordinary store would first read each line that it is about to replace.
template <class T, size_t Length>
GRANUM_INLINE void store_past_cache(T* target, const T (&values)[Length], int64_t count) {
#ifdef __AVX__
  using Vector = long long __attribute__((vector_size(32)));
  if (count == Length && past_line_start(target) == 0) {
    GRANUM_UNROLL for (size_t at = 0; at < sizeof(values); at += sizeof(Vector)) {
      Vector vector;
      memcpy(&vector, reinterpret_cast<const char*>(values) + at, sizeof(Vector));
      GRANUM_STORE_PAST_CACHE(reinterpret_cast<Vector*>(reinterpret_cast<char*>(target) + at), vector);
    }
    return;
  }
#endif
  memcpy(target, values, count * sizeof(T));
}

struct Loop {
  const void* functor;
  void (*run)(const void* functor, int64_t begin, int64_t end);
};

struct Reduction {
  const void* functor;
  size_t value_bytes;
  void (*run)(const void* functor, int64_t begin, int64_t end, void* value);
  void (*init)(const void* functor, void* value);
  void (*join)(const void* functor, void* value, const void* other);
};

#ifdef GRANUM_NO_LIBRARY
// For the host's loops beside a GPU: only one Kokkos fits in a process.
GRANUM_INLINE const char* dispatch(const char*, const Arguments& range, Stream*, const Loop& loop) {
  loop.run(loop.functor, range.begin, range.end);
  return nullptr;
}
#else
const char* dispatch(const char* label, const Arguments& arguments, Stream* stream, const Loop& loop);
#endif
const char* dispatch(const char* label, const Arguments& arguments, Stream* stream, const Reduction& reduction, void* value);

template <class Functor>
const char* parallel_for(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) {
  const auto run = [](const void* self, int64_t begin, int64_t end) {
    const Functor own = *static_cast<const Functor*>(self);
    for (int64_t index = begin; index < end; ++index) own(index);
  };
  return dispatch(label, arguments, stream, Loop{&functor, run});
}

template <class Functor>
const char* parallel_reduce(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) {
  using Value = typename Functor::value_type;
  const auto run = [](const void* self, int64_t begin, int64_t end, void* value) {
    const Functor own = *static_cast<const Functor*>(self);
    Value total = *static_cast<Value*>(value);
    for (int64_t index = begin; index < end; ++index) own(index, total);
    *static_cast<Value*>(value) = total;
  };
  const auto init = [](const void* self, void* value) { static_cast<const Functor*>(self)->init(*static_cast<Value*>(value)); };
  const auto join = [](const void* self, void* value, const void* other) {
    static_cast<const Functor*>(self)->join(*static_cast<Value*>(value), *static_cast<const Value*>(other));
  };
  Value total;
  const char* error = dispatch(label, arguments, stream, Reduction{&functor, sizeof(Value), run, init, join}, &total);
  if (!error) functor.final(total);
  return error;
}

}  // namespace granum
