// How a translated workunit gets its arguments from Python.
#pragma once
#include "numbers.hpp"

namespace granum {

struct Stream;

// `words` holds the range, then a (table entry, offset) pair for each value. It is fixed when the launch is
// planned; `table` has this run's addresses and scalars.
struct Arguments {
  int64_t begin, end;
  const int64_t* words;
  const char* table;

  Arguments(const int64_t* words, const char* table) : begin(words[0]), end(words[1]), words(words + 2), table(table) {}

  int64_t word() {
#ifdef __CUDACC_RTC__
    return *words++;  // a stand-in is given the sums
#else
    int64_t entry;
    memcpy(&entry, table + 8 * words[0], 8);
    words += 2;
    return entry + words[-1];
#endif
  }

  template <class T>
  T next() {
    if constexpr (std::is_pointer_v<T>) return reinterpret_cast<T>(word());
    else if constexpr (std::is_integral_v<T>) return T(word());
    else if constexpr (is_complex<T>) return T{next<decltype(T::re)>(), next<decltype(T::re)>()};
    else return cast<T>(bit_cast<double>(word()));
  }
};

constexpr size_t largest_reduction_value = 1024;  // bytes

}  // namespace granum
