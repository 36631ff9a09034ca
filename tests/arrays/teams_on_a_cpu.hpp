// Runs a GPU's teams on a CPU, each thread as a fibre. A warp goes on alone until it meets a barrier, so one that is
// missing shows in the results. The test defines LANES.
#ifndef TEAMS_ON_A_CPU
#define TEAMS_ON_A_CPU
#include <ucontext.h>

#define GRANUM_SHARED static
#undef GRANUM_UNROLL
#define GRANUM_UNROLL _Pragma("GCC unroll 1")  // which only saves the compiler's time

namespace granum {
namespace {

constexpr int most_threads = 32;
int threads, running;
ucontext_t caller, fibres[most_threads];
char stacks[most_threads][1 << 17];
Loop team_loop;
int64_t team_start;

void pass_to(int thread) {
  const int own = running;
  running = thread;
  swapcontext(&fibres[own], &fibres[thread]);
}

[[gnu::noinline]] void barrier() { pass_to((running + 1) % threads); }

template <class T>
[[gnu::noinline]] T shuffle(T value, int lane) {
  static T offers[2][most_threads];
  static int turns[most_threads];
  const int first = running / LANES * LANES;
  T* const offered = offers[turns[running] ^= 1];
  offered[running] = value;
  pass_to(first + (running + 1) % LANES);
  return offered[first + lane % LANES];
}

void run_fibre() {
  team_loop.run(team_loop.functor, team_start + running, team_start + running + 1);
  setcontext(++running < threads ? &fibres[running] : &caller);
}

template <int Threads, class Functor>
const char* parallel_teams(const char*, const Arguments& range, Stream*, const Functor& functor) {
  static_assert(Threads <= most_threads);
  team_loop = {&functor, [](const void* self, int64_t item, int64_t) { (*static_cast<const Functor*>(self))(item); }};
  for (team_start = range.begin; team_start < range.end; team_start += Threads) {
    threads = range.end - team_start < Threads ? range.end - team_start : Threads;
    for (int thread = 0; thread < threads; ++thread) {
      getcontext(&fibres[thread]);
      fibres[thread].uc_stack = {stacks[thread], 0, sizeof(stacks[thread])};
      makecontext(&fibres[thread], run_fibre, 0);
    }
    swapcontext(&caller, &fibres[running = 0]);
  }
  return nullptr;
}

}  // namespace
}  // namespace granum
#endif
