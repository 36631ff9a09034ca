// What each work item of a user's launch carries along: the way to report a bad index, and its random numbers.
// On a CPU it leaves by an exception, so a test costs a branch that never comes back, and equal tests are made once.
#ifdef __CUDACC__
#define GRANUM_UNTIL_FAULT
#define GRANUM_AFTER_FAULT
#else
#define GRANUM_UNTIL_FAULT if (!stopped) try
#define GRANUM_AFTER_FAULT catch (granum::Fault) { stopped = true; }
#endif

namespace granum {

// Only the first is kept.
GRANUM_FUNCTION void note_fault(int64_t* fault, int64_t site, int64_t index, int64_t low, int64_t high) {
  if (atomic_compare_exchange(fault[0], int64_t(0), site) == 0) fault[1] = index, fault[2] = low, fault[3] = high;
}

#ifndef __CUDACC__
struct Fault {};

[[noreturn, gnu::cold, gnu::noinline]] static void leave(int64_t* fault, int64_t site, int64_t index, int64_t low, int64_t high) {
  note_fault(fault, site, index, low, high);
  throw Fault{};
}
#endif

GRANUM_INLINE uint64_t scrambled(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

struct Item {
  static constexpr uint64_t stride = 0x9e3779b97f4a7c15;

  int64_t* fault;  // the site, the index, and the range that was allowed; then spare room
  bool leaves;     // at a fault, where it can; otherwise it goes on, with the spare room for the element
  mutable uint64_t count;
  mutable bool failed;  // ends its while loops, which could go on for ever over what a bad index has read

  // One that draws other numbers, for each index.
  template <class... Index>
  GRANUM_INLINE Item at(Index... index) const {
    Item other = *this;
    ((other.count = scrambled(other.count + stride * (uint64_t(index) + 1))), ...);
    return other;
  }

  GRANUM_INLINE uint64_t draw(uint64_t seed) const { return scrambled(scrambled(count += stride) ^ seed); }

  GRANUM_FUNCTION bool fail(int64_t site, int64_t index, int64_t low, int64_t high) const {
#ifndef __CUDACC__
    if (leaves) leave(fault, site, index, low, high);
#endif
    if (!failed) note_fault(fault, site, index, low, high);
    failed = true;
    return false;
  }

  // `int(x)`. GCC's scalar code for x86 gives the lowest integer by itself, which spares `cast` its test of the range.
  GRANUM_FUNCTION int64_t integer(double value) const {
#if defined(__x86_64__) && !defined(__CUDACC__) && !defined(__clang__)
    if (leaves && !__builtin_constant_p(value)) return int64_t(value);
#endif
    return cast<int64_t>(value);
  }

  template <class View>
  GRANUM_FUNCTION bool allows(int64_t site, const View& view, int axis, int64_t& index) const {
    return __builtin_expect(view.holds(axis, index), 1) || fail(site, index, view.first(axis), view.stop(axis));
  }

  // For a local array, which always has a first element.
  GRANUM_FUNCTION int64_t inside(int64_t site, int64_t index, int64_t extent) const {
    return __builtin_expect(uint64_t(index) < uint64_t(extent), 1) || fail(site, index, 0, extent) ? index : 0;
  }

  template <class View, class... Index>
  GRANUM_FUNCTION decltype(auto) element(int64_t site, const View& view, Index... index) const {
    using Element = decltype(view(index...));
    int axis = 0;
    if ((allows(site, view, axis++, index) && ...)) return view(index...);
    return static_cast<Element>(*reinterpret_cast<typename View::Number*>(fault + 4));
  }

  // After a bad index the part is empty.
  template <int Axis, class View>
  GRANUM_FUNCTION auto part(int64_t site, const View& view, int64_t index) const {
    const bool allowed = allows(site, view, Axis, index);
    auto part = view.template at<Axis>(index);
    if (!allowed) part.hold_nothing();
    return part;
  }
};

}  // namespace granum
