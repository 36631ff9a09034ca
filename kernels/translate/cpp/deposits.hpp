// An array that work items add to at any index.
namespace granum {

// Terms go to a packed copy of this rank's block, which starts at `low`. On a CPU a launch has so many `parts`, each
// with a copy of its own unless they add `atomically`. Terms for other ranks are strays: each part counts them, and
// lists as many as there is `room` for.
template <class T, int Rank>
struct Deposits {
  T* block;
  int64_t extent[Rank], low[Rank], length[Rank], wraps[Rank], parts, atomically, copy_size, room;
  int64_t *strays, *stray_places;
  T* stray_terms;

  static Deposits read(Arguments& arguments) {
    Deposits sum;
    sum.block = arguments.next<T*>();
    for (int k = 0; k < Rank; ++k) {
      sum.extent[k] = arguments.word(), sum.low[k] = arguments.word();
      sum.length[k] = arguments.word(), sum.wraps[k] = arguments.word();
    }
    sum.parts = arguments.word(), sum.atomically = arguments.word();
    sum.copy_size = arguments.word(), sum.room = arguments.word();
    sum.strays = arguments.next<int64_t*>(), sum.stray_places = arguments.next<int64_t*>();
    sum.stray_terms = arguments.next<T*>();
    return sum;
  }

  GRANUM_INLINE Deposits part([[maybe_unused]] int64_t number) const {
    Deposits own = *this;
#ifndef __CUDACC__
    own.block += number * copy_size, own.strays += number * 8;  // a cache line for each count
    own.stray_places += number * room, own.stray_terms += number * room;
#endif
    return own;
  }

  GRANUM_FUNCTION bool add_to_block(T term, const int64_t (&index)[Rank]) const {
    int64_t place = 0;
    GRANUM_UNROLL for (int k = 0; k < Rank; ++k) {
      if (__builtin_expect(uint64_t(index[k]) - uint64_t(low[k]) >= uint64_t(length[k]), 0)) return false;
      place = place * length[k] + index[k] - low[k];
    }
#ifndef __CUDACC__
    if (__builtin_expect(!atomically, 1)) return block[place] = block[place] + term, true;
#endif
    return atomic_add(block[place], term), true;
  }

  template <class... Index>
  GRANUM_FUNCTION void add(const Item& item, int64_t site, T term, Index... indices) const {
    int64_t index[] = {indices...}, place = 0;
    if (__builtin_expect(add_to_block(term, index), 1)) return;
    GRANUM_UNROLL for (int k = 0; k < Rank; ++k) {
      if (uint64_t(index[k]) >= uint64_t(extent[k])) {
        if (!wraps[k] || !may_wrap(index[k], extent[k])) return void(item.fail(site, index[k], 0, extent[k]));
        index[k] = wrapped(index[k], extent[k]);
      }
      place = place * extent[k] + index[k];
    }
    if (add_to_block(term, index) || !room) return;
    const int64_t number = atomic_add(*strays, int64_t(1));
    if (number < room) stray_places[number] = place, stray_terms[number] = term;
  }
};

}  // namespace granum
