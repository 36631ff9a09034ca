// Hands a league of teams to Kokkos.
#include "stream.hpp"

namespace granum {

using TeamPolicy = Kokkos::TeamPolicy<Space, Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;
using Member = TeamPolicy::member_type;

constexpr int64_t longest_league = int64_t(1) << 30;  // Kokkos counts the teams of one launch in an int

// One launch may run only a stretch of the league, from `first`. A `team_size` of 0 leaves the choice to Kokkos.
struct League {
  int64_t first, size, team_size, vector_length, team_bytes[2], thread_bytes[2];

  static League read(Arguments& arguments) {
    const auto next = [&] { return arguments.word(); };
    return {next() + arguments.begin, next(), next(), next(), {next(), next()}, {next(), next()}};
  }

  TeamPolicy policy(int64_t teams, const Stream* stream, int threads) const {
    const int count = teams < longest_league ? teams : longest_league, lanes = vector_length;
    TeamPolicy policy = threads ? TeamPolicy(stream->space, count, threads, lanes) : TeamPolicy(stream->space, count, Kokkos::AUTO, lanes);
    for (int level = 0; level < 2; ++level)
      if (team_bytes[level] || thread_bytes[level])
        policy.set_scratch_size(level, Kokkos::PerTeam(team_bytes[level]), Kokkos::PerThread(thread_bytes[level]));
    return policy;
  }

  // Kokkos would end the process, or shrink the team without a word.
  template <class Functor, class Tag>
  const char* refusal(const Arguments& arguments, const Stream* stream, const Functor& functor, Tag tag) const {
    for (int level = 0; level < 2; ++level)
      if (team_bytes[level] + thread_bytes[level] * (team_size ? team_size : 1) > TeamPolicy::scratch_size_max(level))
        return "the policy asks for more scratch memory than this level has";
    if (team_size > 1 && team_size > policy(arguments.end - arguments.begin, stream, 0).team_size_max(functor, tag))
      return "the team has more threads than this execution space can give it: use pk.AUTO";
    return nullptr;
  }
};

struct Team {
  const Member& member;
  const League& league;

  GRANUM_INLINE int64_t league_rank() const { return league.first + member.league_rank(); }
  GRANUM_INLINE int64_t league_size() const { return league.size; }
  GRANUM_INLINE int64_t team_rank() const { return member.team_rank(); }
  GRANUM_INLINE int64_t team_size() const { return member.team_size(); }
};

// Its data is null if the policy has reserved too little.
template <class T, class Scratch, class... Extent>
GRANUM_FUNCTION auto scratch_view(const Scratch& scratch, Extent... extent) {
  constexpr int rank = sizeof...(Extent);
  View<T, rank, rank - 1> view{nullptr, {extent...}};
  int64_t bytes = sizeof(T);
  for (int axis = rank - 1; axis >= 0; --axis) view.stride[axis] = bytes, bytes *= view.extent[axis];
  view.data = static_cast<char*>(scratch.get_shmem((bytes + 7) / 8 * 8));
  return view;
}

// A running sum over the threads of a team, or over the lanes of a thread. All of them get the total.
template <class T, bool Threads, class Step>
GRANUM_FUNCTION T nested_scan(const Member& member, int64_t count, const Step& step) {
  T total{};
  const auto add = [&](int64_t flat, T& own) { step(flat, own, false); };
  if constexpr (Threads) {
    const int threads = member.team_size();
    Kokkos::parallel_reduce(Kokkos::TeamThreadRange(member, count), add, Kokkos::Sum<T>(total));
    if ((threads & (threads - 1)) == 0) {
      Kokkos::parallel_scan(Kokkos::TeamThreadRange(member, count), step);
      return total;
    }
    // On a GPU, Kokkos would end the process for any other size of team.
    const int64_t begin = count * member.team_rank() / threads, end = count * (member.team_rank() + 1) / threads;
    T own{}, before{};
    for (int64_t flat = begin; flat < end; ++flat) add(flat, own);
    for (int thread = 0; thread < threads; ++thread) {
      T theirs = own;
      member.team_broadcast(theirs, thread);
      if (thread < member.team_rank()) before += theirs;
    }
    for (int64_t flat = begin; flat < end; ++flat) step(flat, before, true);
  } else {
    Kokkos::parallel_reduce(Kokkos::ThreadVectorRange(member, count), add, Kokkos::Sum<T>(total));
    Kokkos::parallel_scan(Kokkos::ThreadVectorRange(member, count), step);
  }
  return total;
}

template <class Functor>
const char* team_for(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) try {
  const League& league = functor.policy;
  if (const char* refusal = league.refusal(arguments, stream, functor, Kokkos::ParallelForTag())) return refusal;
  Functor part = functor;
  for (int64_t left = arguments.end - arguments.begin; left > 0; left -= longest_league) {
    Kokkos::parallel_for(label, league.policy(left, stream, league.team_size), part);
    part.policy.first += longest_league;
  }
  return nullptr;
} catch (const std::exception& error) {
  return failure(error);
}

template <class Functor>
const char* team_reduce(const char* label, const Arguments& arguments, Stream* stream, const Functor& functor) try {
  using Value = typename Functor::value_type;
  static_assert(sizeof(Value) <= largest_reduction_value);
  const League& league = functor.policy;
  if (const char* refusal = league.refusal(arguments, stream, functor, Kokkos::ParallelReduceTag())) return refusal;
  const Kokkos::View<Value, Space::memory_space, Kokkos::MemoryUnmanaged> result(static_cast<Value*>(stream->result));
  Functor part = functor;
  for (int64_t left = arguments.end - arguments.begin; left > 0; left -= longest_league) {
    Kokkos::parallel_reduce(label, league.policy(left, stream, league.team_size), part, result);
    part.policy.first += longest_league, part.fresh = false;
  }
  return nullptr;
} catch (const std::exception& error) {
  return failure(error);
}

}  // namespace granum
