// Start-up of Kokkos and of its execution-space instances, for ctypes to call; and the dispatch on OpenMP.
#include <pthread.h>
#include <time.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

#include "stream.hpp"
#ifdef __CUDACC__
#include "device.hpp"
#endif

static std::vector<granum::Stream*> streams;
static pthread_t starter;
static int64_t concurrency;
static bool forked;  // a child has none of its parent's threads

const char* granum::failure(const std::exception& error) {
  static thread_local std::string message;
  message = error.what();
  return message.c_str();
}

extern "C" int granum_kokkos_version() { return KOKKOS_VERSION; }

extern "C" const char* granum_start(int threads, int device) try {
#if KOKKOS_VERSION >= 30700
  Kokkos::initialize(
      Kokkos::InitializationSettings().set_num_threads(threads).set_device_id(device).set_disable_warnings(true));
#else
  Kokkos::initialize(Kokkos::InitArguments(threads, -1, device, true));
#endif
  starter = pthread_self();
  concurrency = granum::Space().concurrency();
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return nullptr;
} catch (const std::exception& error) {
  return granum::failure(error);
}

extern "C" granum::Stream* granum_stream([[maybe_unused]] void* native) {
#ifdef __CUDACC__
  const granum::Space space(static_cast<cudaStream_t>(native));
#else
  const granum::Space space;
#endif
  void* result = Kokkos::kokkos_malloc<granum::Space::memory_space>(granum::largest_reduction_value);
  streams.push_back(new granum::Stream{space, result});
#ifdef __CUDACC__
  auto* meeting = static_cast<granum::Meeting*>(Kokkos::kokkos_malloc<granum::Space::memory_space>(sizeof(granum::Meeting)));
  cudaMemsetAsync(meeting, 0, sizeof(meeting->arrived), space.cuda_stream());
  streams.back()->meeting = meeting;
#endif
  return streams.back();
}

extern "C" void granum_stop() {
  if (forked || !pthread_equal(starter, pthread_self())) return;  // Kokkos belongs to the thread that started it
  for (granum::Stream* stream : streams) {
    Kokkos::kokkos_free<granum::Space::memory_space>(stream->result);
    if (stream->meeting) Kokkos::kokkos_free<granum::Space::memory_space>(stream->meeting);
    delete stream;
  }
  streams.clear();
  Kokkos::finalize();
}

#ifndef __CUDACC__
#include "launch_openmp.hpp"

namespace {

int64_t nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// On a busy machine, a launch waits for threads that the system has put aside. When that has taken longer than the
// caller alone would have, launches stay on the caller for a while: longer each time that it happens again.
class Crowding {
  static constexpr int64_t slack = 500'000, longest_rest = 1'000'000'000, most_factor = 64;
  int64_t rest_ends = 0, factor = 1;

 public:
  bool resting(int64_t now) const { return now < rest_ends; }

  void note(int64_t begin, int64_t work) {
    const int64_t now = nanoseconds(CLOCK_MONOTONIC), lost = now - begin - work;
    if (lost < slack) return;
    factor = begin - rest_ends < 8 * lost ? std::min(4 * factor, most_factor) : 1;
    rest_ends = now + std::min(factor * lost, longest_rest);
  }
} crowding;

// The range in even stretches, one for each thread. However they are run, results have the same bits.
struct Stretches {
  int64_t begin, length, count;

  explicit Stretches(const granum::Arguments& arguments)
      : begin(arguments.begin), length(arguments.end - begin), count(std::min(length, concurrency)) {}

  int64_t start(int64_t number) const { return begin + length / count * number + std::min(number, length % count); }

  auto policy(const granum::Stream* stream) const {
    return Kokkos::RangePolicy<granum::Space, Kokkos::IndexType<int64_t>>(stream->space, 0, count, Kokkos::ChunkSize(1));
  }

  // `by_kokkos` runs all stretches and adds their processor time to its argument; `one` runs a stretch.
  // Returns whether Kokkos ran them.
  template <class ByKokkos, class One>
  bool run(const ByKokkos& by_kokkos, const One& one) const {
    const bool foreign = !pthread_equal(starter, pthread_self());
    if (!forked && !foreign) {
      // One stretch is not worth waking the other threads, unless a Kokkos tool is watching.
      const int64_t now = count > 1 ? nanoseconds(CLOCK_MONOTONIC) : 0;
      if ((count > 1 && !crowding.resting(now)) || Kokkos::Profiling::profileLibraryLoaded()) {
        std::atomic<int64_t> work{0};
        by_kokkos(&work);
        if (count > 1) crowding.note(now, work);
        return true;
      }
    }
    if (foreign && !forked && count > 1) {
#pragma omp parallel for num_threads(concurrency) schedule(static, 1)
      for (int64_t number = 0; number < count; ++number) one(number);
    } else {
      for (int64_t number = 0; number < count; ++number) one(number);
    }
    return false;
  }
};

// Stores past the cache are otherwise unordered.
void finish_stores() { std::atomic_thread_fence(std::memory_order_seq_cst); }

struct Stopwatch {
  std::atomic<int64_t>* total;
  int64_t begin = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  ~Stopwatch() { *total += nanoseconds(CLOCK_THREAD_CPUTIME_ID) - begin; }
};

struct Reducer {
  using value_type = uint64_t[];
  unsigned value_count;
  Stretches stretches;
  granum::Reduction reduction;
  std::atomic<int64_t>* work;

  void operator()(int64_t number, uint64_t* value) const {
    const Stopwatch stopwatch{work};
    run(number, value);
  }
  void run(int64_t number, uint64_t* value) const {
    reduction.run(reduction.functor, stretches.start(number), stretches.start(number + 1), value);
    finish_stores();
  }
  void init(uint64_t* value) const { reduction.init(reduction.functor, value); }
#if KOKKOS_VERSION < 30700
  void join(volatile uint64_t* value, const volatile uint64_t* other) const {
    reduction.join(reduction.functor, const_cast<uint64_t*>(value), const_cast<const uint64_t*>(other));
  }
#else
  void join(uint64_t* value, const uint64_t* other) const { reduction.join(reduction.functor, value, other); }
#endif
};

}  // namespace

const char* granum::dispatch(const char* label, const Arguments& arguments, Stream* stream, const Loop& loop) try {
  const Stretches stretches(arguments);
  const auto run = [=](int64_t number) {
    loop.run(loop.functor, stretches.start(number), stretches.start(number + 1));
    finish_stores();
  };
  const auto by_kokkos = [&](std::atomic<int64_t>* work) {
    Kokkos::parallel_for(label, stretches.policy(stream), [=](int64_t number) {
      const Stopwatch stopwatch{work};
      run(number);
    });
  };
  stretches.run(by_kokkos, run);
  return nullptr;
} catch (const std::exception& error) {
  return failure(error);
}

const char* granum::dispatch(const char* label, const Arguments& arguments, Stream* stream, const Reduction& reduction,
                             void* value) try {
  Reducer reducer{unsigned(reduction.value_bytes / 8), Stretches(arguments), reduction, nullptr};
  const auto words = static_cast<uint64_t*>(value);
  const int64_t width = reducer.value_count, count = reducer.stretches.count;
  std::vector<uint64_t> others(std::max<int64_t>(count - 1, 0) * width);
  const auto by_kokkos = [&](std::atomic<int64_t>* work) {
    const Kokkos::View<uint64_t*, Kokkos::HostSpace, Kokkos::MemoryUnmanaged> result(words, width);
    reducer.work = work;
    Kokkos::parallel_reduce(label, reducer.stretches.policy(stream), reducer, result);
  };
  const auto one = [&](int64_t number) {
    uint64_t* own = number ? &others[(number - 1) * width] : words;
    if (number) reducer.init(own);
    reducer.run(number, own);
  };
  reducer.init(words);
  if (!reducer.stretches.run(by_kokkos, one))
    for (int64_t number = 1; number < count; ++number) reducer.join(words, &others[(number - 1) * width]);
  return nullptr;
} catch (const std::exception& error) {
  return failure(error);
}
#endif
