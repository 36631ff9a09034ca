// Hands a functor to Kokkos on CUDA.
#pragma once
#include "device.hpp"
#include "stream.hpp"

namespace granum {

// Light-weight functors travel as kernel arguments; others would wait for constant memory.
using Range = Kokkos::RangePolicy<Space, Kokkos::IndexType<int64_t>, Kokkos::LaunchBounds<256, 1>,
                                  Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;

constexpr int64_t longest_launch = int64_t(1) << 30;  // Kokkos counts the threads of one in 32 bits

template <class Functor>
const char* launch(const char* label, int64_t begin, int64_t end, Stream* stream, const Functor& functor) try {
#ifdef GRANUM_HAS_GRAPHS
  if (stream->renewing) {
    Kokkos::Impl::ParallelFor<Functor, Range> closure(functor, Range(stream->space, begin, end));
    renew(*stream->renewing, &closure, end - begin);
    return nullptr;
  }
#endif
  for (; begin < end; begin += longest_launch)
    Kokkos::parallel_for(label, Range(stream->space, begin, end - begin < longest_launch ? end : begin + longest_launch), functor);
  return nullptr;
} catch (const std::exception& error) {
  return failure(error);
}

template <class Functor>
const char* parallel_for(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) {
  return launch(label, arguments.begin, arguments.end, stream, functor);
}

template <class Functor, int Threads>
struct InTeams {
  Functor functor;
  int64_t begin, end;

  template <class Member>
  GRANUM_FUNCTION void operator()(const Member& member) const {
    const int64_t item = begin + int64_t(member.league_rank()) * Threads + member.team_rank();
    if (item < end) functor(item);
  }
};

// So many consecutive items form a team, which shares memory.
template <int Threads, class Functor>
const char* parallel_teams(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) try {
  using Teams = Kokkos::TeamPolicy<Space, Kokkos::LaunchBounds<Threads, 1>,
                                   Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;
  for (int64_t begin = arguments.begin; begin < arguments.end; begin += longest_launch) {
    const int64_t end = arguments.end - begin < longest_launch ? arguments.end : begin + longest_launch;
    const Teams teams(stream->space, (end - begin + Threads - 1) / Threads, Threads);
    Kokkos::parallel_for(label, teams, InTeams<Functor, Threads>{functor, begin, end});
  }
  return nullptr;
} catch (const std::exception& error) {
  return failure(error);
}

// The functor's `final` delivers the totals, so the call returns without waiting.
template <class Functor>
const char* parallel_reduce(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) {
  const Reducing<Functor> reducing{functor, arguments.begin, arguments.end, stream->meeting};
  return launch(label, 0, reducing_threads(arguments.end - arguments.begin), stream, reducing);
}

template <class Functor, class Value>
GRANUM_INLINE void join_volatile(const Functor& functor, volatile Value& own, const volatile Value& other) {
  constexpr int count = sizeof(Value) / 8;
  const auto own_words = reinterpret_cast<volatile uint64_t*>(&own);
  const auto other_words = reinterpret_cast<const volatile uint64_t*>(&other);
  uint64_t words[2 * count];
  for (int k = 0; k < count; ++k) words[k] = own_words[k], words[count + k] = other_words[k];
  Value values[2];
  memcpy(values, words, sizeof(values));
  functor.join(values[0], values[1]);
  memcpy(words, values, sizeof(Value));
  for (int k = 0; k < count; ++k) own_words[k] = words[k];
}

}  // namespace granum
