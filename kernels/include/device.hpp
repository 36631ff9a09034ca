// What runs on a GPU around a workunit. Kokkos's kernels and their stand-ins share it, and so get the same bits.
#pragma once
#include "arguments.hpp"

#define GRANUM_FUNCTION __device__ __forceinline__
#define GRANUM_SIMD _Pragma("unroll 4")
#define GRANUM_UNROLL _Pragma("unroll")
#define GRANUM_SHARED __shared__

namespace granum {

// The value held by the work item `distance` places on, in a range of whole warps.
template <class T>
GRANUM_FUNCTION T shuffle_down(T value, int distance) {
  int words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (int& word : words) word = __shfl_down_sync(0xffffffff, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

// The value held by a lane of the same warp, whose number is taken modulo the warp's size.
template <class T>
GRANUM_FUNCTION T shuffle(T value, int lane) {
  int words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (int& word : words) word = __shfl_sync(0xffffffff, word, lane);
  memcpy(&value, words, sizeof(T));
  return value;
}

GRANUM_FUNCTION void barrier() { __syncthreads(); }

constexpr int warp_size = 32, warps_in_group = 64, most_warps = warps_in_group * warps_in_group;

// Where the warps of one stream's reductions meet. The counts are zero between kernels.
struct Meeting {
  struct alignas(128) { unsigned count; } arrived[warps_in_group + 1];
  uint64_t words[(most_warps + warps_in_group) * largest_reduction_value / 8];
};

GRANUM_INLINE int64_t reducing_threads(int64_t items) {
  const int64_t warps = (items + warp_size - 1) / warp_size;
  return warp_size * (warps < 1 ? 1 : warps < most_warps ? warps : most_warps);
}

// A reduction as a loop over `reducing_threads`. Its order depends on the count of items alone, while that of
// Kokkos's own also depends on its version and on the registers that the compiler has used.
template <class Functor>
struct Reducing {
  using Value = typename Functor::value_type;
  static constexpr int width = sizeof(Value) / 8;
  static_assert(sizeof(Value) <= largest_reduction_value && sizeof(Value) % 8 == 0);

  Functor functor;
  int64_t begin, end;
  Meeting* meeting;

  GRANUM_FUNCTION void join_lanes(Value& own) const {
    for (int distance = warp_size / 2; distance; distance /= 2) functor.join(own, shuffle_down(own, distance));
  }

  GRANUM_FUNCTION void operator()(int64_t thread) const {
    const int64_t threads = reducing_threads(end - begin);
    Value own;
    functor.init(own);
    _Pragma("unroll 1") for (int64_t item = begin + thread; item < end; item += threads) functor(item, own);
    join_lanes(own);
    // The last warp of a group to arrive joins the group's values, and goes on for it.
    const int lane = thread % warp_size;
    auto* arrived = meeting->arrived;
    volatile uint64_t* values = meeting->words;
    _Pragma("unroll 1") for (int warp = thread / warp_size, warps = threads / warp_size; warps > 1;) {
      const int group = warp / warps_in_group, first = group * warps_in_group;
      const unsigned members = warps - first < warps_in_group ? warps - first : warps_in_group;
      uint64_t words[width];
      unsigned earlier = 0;
      if (lane == 0) {
        memcpy(words, &own, sizeof(Value));
        for (int k = 0; k < width; ++k) values[warp * width + k] = words[k];
        __threadfence();
        earlier = atomicInc(&arrived[group].count, members - 1);
      }
      if (__shfl_sync(0xffffffff, earlier, 0) != members - 1) return;
      __threadfence();
      functor.init(own);
      for (unsigned member = lane; member < members; member += warp_size) {
        for (int k = 0; k < width; ++k) words[k] = values[(first + member) * width + k];
        Value other;
        memcpy(&other, words, sizeof(Value));
        functor.join(own, other);
      }
      join_lanes(own);
      values += warps * width;
      warp = group, warps = (warps + warps_in_group - 1) / warps_in_group;
      arrived += warps;
    }
    if (lane == 0) functor.final(own);
  }
};

}  // namespace granum
