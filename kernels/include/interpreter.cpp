// The stand-in for a kernel on OpenMP: it takes strips of points through one prebuilt loop for each operation.
// kernels/stand_in.py writes its plan. Reductions keep the order of kernels/emit/openmp.py.
#ifndef __CUDACC__
#include <algorithm>
#include <memory>
#include <vector>

#include "launch_openmp.hpp"

namespace {

constexpr int64_t strip = 1024, lanes = 32, widest = 16;  // points, accumulators, bytes of an element
constexpr int64_t long_row = 128;  // a strip ends with such a row, so that slices can be read where they lie
constexpr int64_t register_bytes = strip * widest + 192;  // the odd size spreads registers over the cache's sets

using Operation = void (*)(int64_t count, void* out, const void* first, const void* second, const void* third);

struct Element {
  uint64_t words[2];
};

// Offsets and strides count bytes. An array whose elements have no size gives their addresses, or positions.
struct Array {
  int64_t entry, offset, itemsize;
  const int64_t* strides;
};

// Without an operation, it loads the array whose number is its first operand.
struct Instruction {
  Operation operation;
  int64_t result, operands[3];
};

struct Store {
  int64_t array, value;
};

struct Total {
  int64_t array, value;
  Operation join;
  Element identity;
};

// Points are numbered in the order of `shape`: results, their `terms`, and then a `width` of results that lie side by
// side if memory runs `across` them. So many `outer` axes come before the terms. The terms of a result are cut into
// `splits`, and a tile is one of those, for up to a strip of the width. A map is a single result without totals.
struct Plan {
  int64_t items, tiles, batch, terms, splits, split_length, split_size, width, across, outer, fresh;
  int64_t rank, registers, constant_count, instruction_count, store_count, total_count, direct;
  const int64_t* shape;
  const Array* arrays;
  const Instruction* instructions;  // those that are alike at all points come first
  const Store* stores;  // the `direct` one, if any, is the result of the last instruction
  const Total* totals;
};

template <class T>
void copy_as(char* to, int64_t to_step, const char* from, int64_t from_step, int64_t count) {
  if (from_step == 0 && to_step == sizeof(T)) std::fill_n(reinterpret_cast<T*>(to), count, *reinterpret_cast<const T*>(from));
  else {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) memcpy(to + i * to_step, from + i * from_step, sizeof(T));
  }
}

void copy(char* to, int64_t to_step, const char* from, int64_t from_step, int64_t count, int64_t size) {
  if (to_step == size && from_step == size && count >= 8) memmove(to, from, count * size);
  else if (size == 8) copy_as<uint64_t>(to, to_step, from, from_step, count);
  else if (size == 4) copy_as<uint32_t>(to, to_step, from, from_step, count);
  else if (size == 2) copy_as<uint16_t>(to, to_step, from, from_step, count);
  else if (size == 1) copy_as<uint8_t>(to, to_step, from, from_step, count);
  else copy_as<Element>(to, to_step, from, from_step, count);
}

// The work of one thread.
class Machine {
  const Plan& plan;
  const int64_t* table;
  const std::unique_ptr<Element[]> memory;
  std::vector<const char*> values;  // of each register: its own memory, or an array's
  std::vector<int64_t> index;       // of the strip's first point
  int64_t first = 0, count = 0;     // the strip

  char* room(int64_t number) const { return reinterpret_cast<char*>(memory.get()) + number * register_bytes; }
  char* sums(int64_t total) const { return room(plan.registers + total); }

  void go_to(int64_t point, int64_t points) {
    first = point, count = points;
    for (int64_t axis = plan.rank - 1; axis >= 0; --axis) {
      const int64_t extent = std::max<int64_t>(plan.shape[axis], 1);
      index[axis] = point % extent, point /= extent;
    }
  }

  char* address(const Array& array) const {
    int64_t place = table[array.entry] + array.offset;
    for (int64_t axis = 0; axis < plan.rank; ++axis) place += index[axis] * array.strides[axis];
    return reinterpret_cast<char*>(place);
  }

  bool is_contiguous(const Array& array) const {
    const int64_t inner = plan.rank - 1;
    if (!array.itemsize || array.strides[inner] != array.itemsize) return false;
    for (int64_t axis = inner, span = 1, before = 0; axis >= 0; --axis) {
      if (array.strides[axis] != span * array.itemsize) return false;
      before += index[axis] * span, span *= plan.shape[axis];
      if (before + count <= span) break;
    }
    return true;
  }

  // Calls `visit(address, points before, length)` for each row of the strip.
  template <class Visit>
  void for_rows(const Array& array, const Visit& visit) const {
    const int64_t inner = plan.rank - 1;
    int64_t at[64];
    std::copy(index.begin(), index.end(), at);
    char* place = address(array);
    for (int64_t done = 0;;) {
      const int64_t length = std::min(count - done, plan.shape[inner] - at[inner]);
      visit(place, done, length);
      if ((done += length) == count) return;
      for (int64_t axis = inner; axis == inner || at[axis] == plan.shape[axis]; --axis) {
        place += array.strides[axis - 1] - at[axis] * array.strides[axis];
        at[axis] = 0, ++at[axis - 1];
      }
    }
  }

  const char* load(const Array& array, char* to) const {
    if (is_contiguous(array)) return address(array);
    const int64_t size = array.itemsize, step = array.strides[plan.rank - 1];
    for_rows(array, [=](const char* from, int64_t done, int64_t length) {
      if (size) return copy(to + done * size, size, from, step, length, size);
      for (int64_t i = 0; i < length; ++i) reinterpret_cast<int64_t*>(to)[done + i] = int64_t(from) + i * step;
    });
    return to;
  }

  void store(const Array& array, const char* from) const {
    const int64_t size = array.itemsize, step = array.strides[plan.rank - 1];
    if (is_contiguous(array)) return copy(address(array), size, from, size, count, size);
    for_rows(array, [=](char* to, int64_t done, int64_t length) { copy(to, step, from + done * size, size, length, size); });
  }

  void execute(const Instruction& step, char* out) {
    const int64_t* in = step.operands;
    if (step.operation) step.operation(count, out, values[in[0]], values[in[1]], values[in[2]]);
    values[step.result] = step.operation ? out : load(plan.arrays[in[0]], out);
  }

  void evaluate(int64_t point, int64_t end) {
    go_to(point, std::min(end - point, strip));
    const int64_t row = plan.shape[plan.rank - 1];
    if (row >= long_row) count = std::min(count, row - index.back());
    const Array* target = plan.direct < 0 ? nullptr : &plan.arrays[plan.stores[plan.direct].array];
    const bool direct = target && is_contiguous(*target);
    for (int64_t k = plan.constant_count; k < plan.instruction_count; ++k) {
      const Instruction& step = plan.instructions[k];
      execute(step, direct && k + 1 == plan.instruction_count ? address(*target) : room(step.result));
    }
    for (int64_t k = 0; k < plan.store_count; ++k)
      if (!direct || k != plan.direct) store(plan.arrays[plan.stores[k].array], values[plan.stores[k].value]);
  }

  int64_t size_of(const Total& total) const { return plan.arrays[total.array].itemsize; }

  void start_sums(int64_t width) {
    for (int64_t k = 0; k < plan.total_count; ++k) {
      const Total& total = plan.totals[k];
      copy(sums(k), size_of(total), reinterpret_cast<const char*>(&total.identity), 0, width, size_of(total));
    }
  }

  // Adds the terms from `point` to `last` to `width` sums in turn. No point from `end` on is this thread's.
  void add(int64_t point, int64_t last, int64_t end, int64_t first_sum, int64_t width) {
    for (int64_t lane = 0; point < last;) {
      if (point >= first + count || point < first) evaluate(point, end);
      const int64_t length = std::min({width - lane, last - point, first + count - point});
      for (int64_t k = 0; k < plan.total_count; ++k) {
        const Total& total = plan.totals[k];
        char* sum = sums(k) + (first_sum + lane) * size_of(total);
        total.join(length, sum, sum, values[total.value] + (point - first) * size_of(total), nullptr);
      }
      point += length, lane = lane + length < width ? lane + length : 0;
    }
  }

  // Gives `width` sums to the results at a point.
  void deliver(int64_t k, const char* sum, int64_t point, int64_t split, int64_t width) const {
    const Array& array = plan.arrays[plan.totals[k].array];
    const int64_t size = array.itemsize, step = array.strides[plan.rank - 1];
    int64_t place = table[array.entry] + array.offset + split * plan.split_size * size;
    place += point % plan.width * step;
    for (int64_t axis = plan.outer - 1, rest = point / plan.width; axis >= 0; rest /= plan.shape[axis--])
      place += rest % plan.shape[axis] * array.strides[axis];
    char* to = reinterpret_cast<char*>(place);
    if (plan.fresh) return copy(to, step, sum, size, width, size);
    for (int64_t i = 0; i < width; ++i) plan.totals[k].join(1, to + i * step, to + i * step, sum + i * size, nullptr);
  }

  int64_t start_of(int64_t result, int64_t split) const {
    return result * plan.terms + std::min(split * plan.split_length, plan.terms);
  }

  void reduce_along(int64_t tile, int64_t end, Element* own) {
    const int64_t result = tile / plan.splits, split = tile % plan.splits;
    const int64_t point = start_of(result, split), last = start_of(result, split + 1), rest = last - (last - point) % lanes;
    start_sums(lanes + 1);
    add(point, rest, end, 0, lanes);
    add(rest, last, end, lanes, 1);
    for (int64_t k = 0; k < plan.total_count; ++k) {
      const Operation join = plan.totals[k].join;
      char *sum = sums(k), *total = sum + lanes * size_of(plan.totals[k]);
      for (int64_t half = lanes / 2; half; half /= 2) join(half, sum, sum, sum + half * size_of(plan.totals[k]), nullptr);
      join(1, total, total, sum, nullptr);
      if (own) join(1, own + k, own + k, total, nullptr);
      else deliver(k, total, result, split, 1);
    }
  }

  void reduce_across(int64_t tile) {
    const int64_t parts = (plan.width + strip - 1) / strip, column = tile % parts * strip;
    const int64_t result = tile / parts / plan.splits, split = tile / parts % plan.splits;
    const int64_t low = start_of(result, split) * plan.width, high = start_of(result, split + 1) * plan.width;
    const int64_t width = std::min(strip, plan.width - column);
    start_sums(width);
    if (parts == 1) add(low, high, high, 0, width);
    else for (int64_t row = low + column; row < high; row += plan.width) add(row, row + width, row + width, 0, width);
    for (int64_t k = 0; k < plan.total_count; ++k) deliver(k, sums(k), result * plan.width + column, split, width);
  }

 public:
  Machine(const Plan& plan, const int64_t* table)
      : plan(plan), table(table), memory(new Element[(plan.registers + plan.total_count) * register_bytes / widest]),
        values(plan.registers + 1), index(plan.rank) {
    count = strip;
    for (int64_t k = 0; k < plan.constant_count; ++k) {
      const Instruction& step = plan.instructions[k];
      const Array& entry = plan.arrays[step.operation ? 0 : step.operands[0]];
      if (step.operation) execute(step, room(step.result));
      else copy(room(step.result), entry.itemsize, reinterpret_cast<const char*>(table + entry.entry), 0, strip, entry.itemsize);
      values[step.result] = room(step.result);
    }
    count = 0;
  }

  void run(int64_t begin, int64_t end, Element* own) {
    begin *= plan.batch, end = std::min(end * plan.batch, plan.tiles);
    const int64_t last = start_of(end / plan.splits, end % plan.splits);
    if (!plan.total_count) for (int64_t point = start_of(0, begin); point < last; point += count) evaluate(point, last);
    else if (plan.across) for (int64_t tile = begin; tile < end; ++tile) reduce_across(tile);
    else for (int64_t tile = begin; tile < end; ++tile) reduce_along(tile, last, own);
  }
};

struct Work {
  const Plan& plan;
  const int64_t* table;

  static const Work& at(const void* self) { return *static_cast<const Work*>(self); }
  static void run(const void* self, int64_t begin, int64_t end, void* own) {
    Machine(at(self).plan, at(self).table).run(begin, end, static_cast<Element*>(own));
  }
  static void init(const void* self, void* own) {
    const Plan& plan = at(self).plan;
    for (int64_t k = 0; k < plan.total_count; ++k) static_cast<Element*>(own)[k] = plan.totals[k].identity;
  }
  static void join(const void* self, void* own, const void* other) {
    const Plan& plan = at(self).plan;
    Element* sums = static_cast<Element*>(own);
    for (int64_t k = 0; k < plan.total_count; ++k)
      plan.totals[k].join(1, sums + k, sums + k, static_cast<const Element*>(other) + k, nullptr);
  }
};

template <class T>
void take(int64_t count, T* out, const T* const* places, const int64_t* distances) {
  for (int64_t i = 0; i < count; ++i) out[i] = places[i][distances[i]];
}

}  // namespace

#define TAKE(size, T) \
  extern "C" void granum_take_##size(int64_t count, T* out, const T* const* places, const int64_t* by) { take(count, out, places, by); }
TAKE(1, uint8_t) TAKE(2, uint16_t) TAKE(4, uint32_t) TAKE(8, uint64_t) TAKE(16, Element)

extern "C" const char* granum_interpret(const Plan& plan, const char* table, granum::Stream* stream) {
  const int64_t range[] = {0, plan.items};
  const granum::Arguments arguments(range, table);
  const Work work{plan, reinterpret_cast<const int64_t*>(table)};
  if (plan.outer || !plan.total_count || plan.across) {
    const auto run = [](const void* self, int64_t begin, int64_t end) { Work::run(self, begin, end, nullptr); };
    return granum::dispatch("granum::stand_in", arguments, stream, granum::Loop{&work, run});
  }
  std::vector<Element> sums(plan.total_count);
  const granum::Reduction reduction{&work, sums.size() * sizeof(Element), Work::run, Work::init, Work::join};
  if (const char* error = granum::dispatch("granum::stand_in", arguments, stream, reduction, sums.data())) return error;
  for (int64_t k = 0; k < plan.total_count; ++k) {
    const Array& array = plan.arrays[plan.totals[k].array];
    char* to = reinterpret_cast<char*>(work.table[array.entry] + array.offset);
    if (plan.fresh) memcpy(to, &sums[k], array.itemsize);
    else plan.totals[k].join(1, to, to, &sums[k], nullptr);
  }
  return nullptr;
}
#endif
