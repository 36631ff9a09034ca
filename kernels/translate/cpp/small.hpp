// Local arrays, of a size that is known when the kernel is compiled.
#define GRANUM_INLINED __attribute__((always_inline))

namespace granum {

template <class T, int Size>
struct Small {
  T at[Size];

  GRANUM_FUNCTION static Small filled(T value) {
    Small made;
    for (T& element : made.at) element = value;
    return made;
  }
};

// Lets a function take a temporary or a table by reference. The translator sees that no table is changed.
template <class T>
GRANUM_INLINE T& lasting(const T& value) { return const_cast<T&>(value); }

}  // namespace granum
