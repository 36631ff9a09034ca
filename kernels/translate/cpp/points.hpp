// Deals a box of indices out to work items, in the way that suits the space.
#include <utility>

namespace granum {

// On a CPU an item is `width` neighbours of a row, which has `tiles` of them. On a GPU it is `depth` neighbours of
// a column, which has `tiles` of them.
template <int Rank>
struct Points {
#ifdef __CUDACC__
  static constexpr int depth = 4, along = Rank - 2;
#else
  static constexpr int depth = 1, along = Rank - 1;
#endif
  int64_t begin[Rank], extent[Rank], width, tiles;

  static Points read(Arguments& arguments) {
    Points points;
    for (int64_t& begin : points.begin) begin = arguments.word();
    for (int64_t& extent : points.extent) extent = arguments.word();
    points.width = arguments.word(), points.tiles = arguments.word();
    return points;
  }

  template <int Along, class Body, int... Axes>
  GRANUM_FUNCTION static void call(const Body& body, const int64_t* first, int64_t step, std::integer_sequence<int, Axes...>) {
    body((first[Axes] + (Axes == Along ? step : 0))...);
  }

  // Sets the item's first point, and returns how many it has.
  GRANUM_FUNCTION int64_t locate(int64_t item, int64_t* first) const {
    const int64_t length = along == Rank - 1 ? width : depth;
    GRANUM_UNROLL for (int axis = Rank - 1; axis >= 0; --axis) {
      const int64_t count = axis == along ? tiles : extent[axis], over = axis ? quotient(item, count) : 0;
      first[axis] = begin[axis] + (item - over * count) * (axis == along ? length : 1);
      item = over;
    }
    const int64_t left = begin[along] + extent[along] - first[along];
    return left < length ? left : length;
  }

  template <class Body>
  GRANUM_FUNCTION void visit(int64_t item, const Body& body) const {
    if constexpr (Rank == 1) {
      body(begin[0] + item);
    } else {
      int64_t first[Rank];
      const int64_t steps = locate(item, first);
      constexpr std::make_integer_sequence<int, Rank> axes{};
#ifdef __CUDACC__
      if (steps == depth) {
        GRANUM_UNROLL for (int step = 0; step < depth; ++step) call<along>(body, first, step, axes);
      } else {
        _Pragma("unroll 1") for (int step = 0; step < steps; ++step) call<along>(body, first, step, axes);
      }
#else
      GRANUM_SIMD for (int64_t step = 0; step < steps; ++step) call<along>(body, first, step, axes);
#endif
    }
  }

  // On a CPU an item is one of so many even stretches of the usual items. Its points run strictly one after the other.
  template <class Body>
  GRANUM_FUNCTION void visit_part(int64_t part, [[maybe_unused]] int64_t parts, const Body& body) const {
#ifdef __CUDACC__
    visit(part, body);
#else
    int64_t items = Rank == 1 ? extent[0] : tiles;
    for (int axis = 0; axis < Rank - 1; ++axis) items *= extent[axis];
    const int64_t length = (items - 1) / parts + 1, stop = (part + 1) * length < items ? (part + 1) * length : items;
    for (int64_t item = part * length; item < stop; ++item) {
      int64_t first[Rank] = {begin[0] + item};
      const int64_t steps = Rank == 1 ? 1 : locate(item, first);
      for (int64_t step = 0; step < steps; ++step) call<along>(body, first, step, std::make_integer_sequence<int, Rank>{});
    }
#endif
  }
};

}  // namespace granum
