// Strided arrays as users' workunits see them.
namespace granum {

// Strides are in bytes. `Unit` is an axis known to be contiguous, or -1. Nothing writes what a `Steady` view reads.
template <class T, int Rank, int Unit, bool Steady = false>
struct View {
  using Number = T;
  char* data;
  int64_t extent[Rank], stride[Rank];

  static View read(Arguments& arguments) {
    View view;
    view.data = arguments.next<char*>();
    for (int64_t& extent : view.extent) extent = arguments.word();
    for (int64_t& stride : view.stride) stride = arguments.word();
    return view;
  }

  GRANUM_INLINE int64_t step(int axis) const { return axis == Unit ? int64_t(sizeof(T)) : stride[axis]; }

  // The indices that may be used along an axis.
  GRANUM_INLINE bool holds(int axis, int64_t index) const { return uint64_t(index) < uint64_t(extent[axis]); }
  GRANUM_INLINE int64_t first(int) const { return 0; }
  GRANUM_INLINE int64_t stop(int axis) const { return extent[axis]; }
  GRANUM_INLINE void hold_nothing() { extent[0] = 0; }

  template <class... Index>
  GRANUM_FUNCTION decltype(auto) operator()(Index... index) const {
    int axis = 0;
    char* place = data;
    ((place += index * step(axis++)), ...);
#ifdef __CUDACC__
    if constexpr (Steady && std::is_floating_point_v<T>) return T(__ldg(reinterpret_cast<const T*>(place)));
    else
#endif
      return *reinterpret_cast<T*>(place);
  }

  template <int Axis>
  GRANUM_INLINE auto at(int64_t index) const {
    View<T, Rank - 1, (Unit == Axis ? -1 : Unit - (Unit > Axis)), Steady> part{data + index * step(Axis)};
    for (int k = 0; k < Rank - 1; ++k) part.extent[k] = extent[k + (k >= Axis)], part.stride[k] = step(k + (k >= Axis));
    return part;
  }

  GRANUM_INLINE int64_t clip(int axis, int64_t end) const {
    end += end < 0 ? extent[axis] : 0;
    return end < 0 ? 0 : end < extent[axis] ? end : extent[axis];
  }

  template <int Axis>
  GRANUM_INLINE View slice(int64_t start, int64_t stop) const {
    View part = *this;
    start = clip(Axis, start), stop = clip(Axis, stop);
    part.data += start * step(Axis);
    part.extent[Axis] = stop > start ? stop - start : 0;
    return part;
  }
};

// Stands for a view of which a workunit only sets its own element.
template <class T>
struct Slot {
  T& element;

  template <class... Index>
  GRANUM_INLINE T& operator()(Index...) const { return element; }
  template <int Axis>
  GRANUM_INLINE Slot at(int64_t) const { return *this; }
};

GRANUM_INLINE int64_t floored(int64_t index, int64_t divisor) { return index / divisor - (index % divisor < 0); }

// An index that is made of a NaN or an infinity lies 2**31 or more from zero. Wrapping it would hide that.
GRANUM_INLINE bool may_wrap(int64_t index, int64_t period) {
  constexpr int64_t farthest = int64_t(1) << 30;
  return period && index >= -farthest && index < period + farthest;
}

GRANUM_INLINE int64_t wrapped(int64_t index, int64_t period) {
  const int64_t near = index < 0 ? index + period : index - period;  // which mostly spares the division
  return uint64_t(near) < uint64_t(period) ? near : index - floored(index, period) * period;
}

// The same view, with an extent that the compiler knows, so that it drops the tests of constant indices.
template <int Axis, class Any>
GRANUM_INLINE Any sized(Any view, int64_t extent) {
  view.extent[Axis] = extent;
  return view;
}

// The same view, which the compiler knows not to wrap along an axis, so that equal tests of indices are made once.
template <int Axis, class Any>
GRANUM_INLINE Any unwrapped(Any view) {
  view.period[Axis] = 0;
  return view;
}

// Along its first `Axes` it holds the indices low..high-1, and with a period also those whole periods from them.
template <class T, int Rank, int Unit, int Axes>
struct Limited : View<T, Rank, Unit> {
  using Plain = View<T, Rank, Unit>;
  int64_t low[Rank], high[Rank], period[Rank];

  static Limited read(Arguments& arguments) {
    Limited view{Plain::read(arguments)};
    for (int k = 0; k < Rank; ++k) view.low[k] = arguments.word(), view.high[k] = arguments.word(), view.period[k] = arguments.word();
    return view;
  }

  template <int Axis>
  GRANUM_INLINE Limited near(int64_t start, int64_t stop) const {
    Limited view = *this;
    view.low[Axis] = start > low[Axis] ? start : low[Axis], view.high[Axis] = stop < high[Axis] ? stop : high[Axis];
    if (view.high[Axis] < view.low[Axis]) view.high[Axis] = view.low[Axis];
    return view;
  }

  // It may change the index by whole periods.
  GRANUM_INLINE bool holds(int axis, int64_t& index) const {
    if (axis >= Axes) return Plain::holds(axis, index);
    if (__builtin_expect(uint64_t(index) - uint64_t(low[axis]) < uint64_t(high[axis] - low[axis]), 1)) return true;
    if (!may_wrap(index, period[axis])) return false;
    const int64_t image = low[axis] + wrapped(index - low[axis], period[axis]);
    if (image >= high[axis]) return false;
    return index = image, true;
  }
  GRANUM_INLINE int64_t first(int axis) const { return low[axis]; }
  GRANUM_INLINE int64_t stop(int axis) const { return high[axis]; }
  GRANUM_INLINE void hold_nothing() { high[0] = low[0], this->extent[0] = 0; }

  template <int Axis>
  GRANUM_INLINE auto at(int64_t index) const {
    Limited<T, Rank - 1, (Unit == Axis ? -1 : Unit - (Unit > Axis)), Axes - (Axis < Axes)> part{Plain::template at<Axis>(index)};
    for (int k = 0; k < Rank - 1; ++k) {
      const int axis = k + (k >= Axis);
      part.low[k] = low[axis], part.high[k] = high[axis], part.period[k] = period[axis];
    }
    return part;
  }

  template <int Axis>
  GRANUM_INLINE Limited slice(int64_t start, int64_t stop) const {
    Limited part = *this;
    static_cast<Plain&>(part) = Plain::template slice<Axis>(start, stop);
    start = this->clip(Axis, start);
    part.period[Axis] = 0, part.low[Axis] = 0, part.high[Axis] = part.extent[Axis];
    return part.template near<Axis>(low[Axis] - start, high[Axis] - start);
  }
};

}  // namespace granum
