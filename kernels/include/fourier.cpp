// Fourier transforms on OpenMP, along one axis of a contiguous array. kernels/fourier.py writes their plan.
// Each lane of a vector has a line of its own, so a line's bits depend on neither its place nor the count of threads.
#ifndef __CUDACC__
#include <algorithm>
#include <memory>

#include "launch_openmp.hpp"

#ifndef __clang__
#pragma GCC optimize("O2")
#endif

namespace {

#ifdef __AVX512F__
constexpr int64_t lanes = 8;
#else
constexpr int64_t lanes = 4;
#endif

enum Kind : int64_t { FORWARD, INVERSE, FROM_REAL, TO_REAL };

// The array has the shape (lines / inner, length, inner); half a spectrum has length / 2 + 1 points.
// `roots` are the powers of exp(-2 pi i / length). The `radices` multiply to the length, or to its half if that is
// whole and the transform is real. The target may be the source, if both have one shape.
struct Plan {
  int64_t kind, single, length, lines, inner;
  const void* source;
  void* target;
  const void* roots;
  const int64_t* radices;  // ends with a zero
  double scale;
};

template <class T>
class Transform {
  typedef T Vector __attribute__((vector_size(lanes * sizeof(T))));
  using Root = granum::complex<T>;

  struct Point {
    Vector re, im;

    GRANUM_INLINE Point operator+(const Point& b) const { return {re + b.re, im + b.im}; }
    GRANUM_INLINE Point operator-(const Point& b) const { return {re - b.re, im - b.im}; }
    GRANUM_INLINE Point operator*(T b) const { return {re * b, im * b}; }
    GRANUM_INLINE Point operator*(Root b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
    GRANUM_INLINE Point conjugate() const { return {re, -im}; }
    GRANUM_INLINE Point swapped() const { return {im, re}; }  // before and after a transform, this inverts it
    GRANUM_INLINE Point plus_i_times(const Point& b) const { return {re - b.im, im + b.re}; }
    GRANUM_INLINE Point minus_i_times(const Point& b) const { return {re + b.im, im - b.re}; }
  };

  // The lines of one vector, in an array whose elements have so many `Parts`. Spare lanes repeat the last line.
  template <int Parts>
  struct Lines {
    T* first[lanes];
    int64_t step;
    bool adjacent;

    Lines(const Plan& plan, const void* array, int64_t length, int64_t line) : step(Parts * plan.inner) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t own = std::min(line + lane, plan.lines - 1), outer = own / plan.inner;
        first[lane] = static_cast<T*>(const_cast<void*>(array)) + Parts * (own + outer * (length - 1) * plan.inner);
      }
      adjacent = line + lanes <= plan.lines && line % plan.inner + lanes <= plan.inner;
    }

    template <size_t... Lane>
    GRANUM_INLINE Vector read(int64_t at, std::index_sequence<Lane...>) const {
      return adjacent ? Vector{first[0][at + Parts * Lane]...} : Vector{first[Lane][at]...};
    }

    GRANUM_INLINE Vector part(int64_t k, int part = 0) const { return read(k * step + part, std::make_index_sequence<lanes>()); }
    GRANUM_INLINE Point get(int64_t k) const { return {part(k), Parts == 2 ? part(k, 1) : Vector{}}; }

    GRANUM_INLINE void put(int64_t k, const Point& point) const {
      if (adjacent) {
        T* to = first[0] + k * step;
        GRANUM_UNROLL for (int lane = 0; lane < lanes; ++lane) store(to + Parts * lane, point, lane);
      } else {
        GRANUM_UNROLL for (int lane = 0; lane < lanes; ++lane) store(first[lane] + k * step, point, lane);
      }
    }

    static GRANUM_INLINE void store(T* to, const Point& point, int lane) {
      to[0] = point.re[lane];
      if (Parts == 2) to[1] = point.im[lane];
    }
  };

  const Plan& plan;
  const Root* const roots = static_cast<const Root*>(plan.roots);
  const int64_t length = plan.length, half = length / 2;
  const bool halved = plan.kind >= FROM_REAL && length % 2 == 0;  // two real points make one complex one
  const int64_t count = halved ? half : length;
  const T scale = T(plan.scale);
  const std::unique_ptr<Point[]> memory{new Point[2 * count + 3]};
  Point *points = memory.get(), *spare = points + count + 3;

  template <int Radix>
  static GRANUM_INLINE void butterfly(const Point* x, Point* y, const Root* turns) {
    if constexpr (Radix == 2) {
      y[0] = x[0] + x[1], y[1] = x[0] - x[1];
    } else if constexpr (Radix == 4) {
      const Point even = x[0] + x[2], odd = x[1] + x[3], less_even = x[0] - x[2], less_odd = x[1] - x[3];
      y[0] = even + odd, y[1] = less_even.minus_i_times(less_odd), y[2] = even - odd, y[3] = less_even.plus_i_times(less_odd);
    } else {
      Point sums[Radix], differences[Radix];
      y[0] = x[0];
      GRANUM_UNROLL for (int m = 1; m <= Radix / 2; ++m) {
        sums[m] = x[m] + x[Radix - m], differences[m] = x[m] - x[Radix - m];
        y[0] = y[0] + sums[m];
      }
      GRANUM_UNROLL for (int j = 1; j <= Radix / 2; ++j) {
        Point cosines = x[0] + sums[1] * turns[j].re, sines = differences[1] * turns[j].im;
        GRANUM_UNROLL for (int m = 2; m <= Radix / 2; ++m) {
          const Root turn = turns[j * m % Radix];
          cosines = cosines + sums[m] * turn.re, sines = sines + differences[m] * turn.im;
        }
        y[j] = cosines.plus_i_times(sines), y[Radix - j] = cosines.minus_i_times(sines);
      }
    }
  }

  // Stockham's pass: each of `done` transforms becomes `Radix` shorter ones, and the results come out in order.
  template <int Radix>
  void pass(int64_t done) {
    const int64_t rest = count / done / Radix, root_step = length / count * done;
    const Point* __restrict from = points;
    Point* __restrict to = spare;
    Root turns[Radix];
    for (int j = 0; j < Radix; ++j) turns[j] = roots[length / Radix * j];
    for (int64_t k = 0; k < done; ++k) {
      for (int64_t i = 0; i < rest; ++i) {
        Point x[Radix], y[Radix];
        GRANUM_UNROLL for (int m = 0; m < Radix; ++m) x[m] = from[i + rest * (m + Radix * k)];
        butterfly<Radix>(x, y, turns);
        if (i) GRANUM_UNROLL for (int j = 1; j < Radix; ++j) y[j] = y[j] * roots[root_step * i * j];
        GRANUM_UNROLL for (int j = 0; j < Radix; ++j) to[i + rest * (k + done * j)] = y[j];
      }
    }
    std::swap(points, spare);
  }

  void passes() {
    int64_t done = 1;
    for (const int64_t* radix = plan.radices; *radix; done *= *radix++) {
      switch (*radix) {
        case 2: pass<2>(done); break;
        case 3: pass<3>(done); break;
        case 4: pass<4>(done); break;
        case 5: pass<5>(done); break;
        case 7: pass<7>(done); break;
        case 11: pass<11>(done); break;
      }
    }
  }

  void complex_lines(int64_t line) {
    const Lines<2> source(plan, plan.source, length, line), target(plan, plan.target, length, line);
    const bool inverse = plan.kind == INVERSE;
    for (int64_t k = 0; k < length; ++k) points[k] = inverse ? source.get(k).swapped() : source.get(k);
    passes();
    for (int64_t k = 0; k < length; ++k) target.put(k, (inverse ? points[k].swapped() : points[k]) * scale);
  }

  void from_real(int64_t line) {
    const Lines<1> source(plan, plan.source, length, line);
    const Lines<2> target(plan, plan.target, half + 1, line);
    for (int64_t k = 0; k < count; ++k) points[k] = halved ? Point{source.part(2 * k), source.part(2 * k + 1)} : source.get(k);
    passes();
    if (!halved) {
      points[0].im = Vector{};
      for (int64_t k = 0; k <= half; ++k) target.put(k, points[k] * scale);
      return;
    }
    target.put(0, Point{points[0].re + points[0].im, Vector{}} * scale);
    for (int64_t k = 1; k < half; ++k) {
      const Point own = points[k], mirrored = points[half - k].conjugate();
      target.put(k, (own + mirrored).minus_i_times((own - mirrored) * roots[k]) * (scale / 2));
    }
    target.put(half, Point{points[0].re - points[0].im, Vector{}} * scale);
  }

  // As in NumPy, the imaginary parts of the points that are their own mirror images are ignored.
  void to_real(int64_t line) {
    const Lines<2> source(plan, plan.source, half + 1, line);
    const Lines<1> target(plan, plan.target, length, line);
    const Vector mean = source.part(0);
    if (halved) {
      for (int64_t k = 1; k < half; ++k) spare[k] = source.get(k);
      points[0] = Point{mean + source.part(half), mean - source.part(half)}.swapped();
      for (int64_t k = 1; k < half; ++k) {
        const Point own = spare[k], mirrored = spare[half - k].conjugate();
        points[k] = (own + mirrored).plus_i_times((own - mirrored) * Root{roots[k].re, -roots[k].im}).swapped();
      }
    } else {
      points[0] = Point{mean, Vector{}}.swapped();
      for (int64_t k = 1; k <= half; ++k) {
        const Point own = source.get(k);
        points[k] = own.swapped(), points[length - k] = own.conjugate().swapped();
      }
    }
    passes();
    for (int64_t k = 0; k < count; ++k) {
      const Point point = points[k] * scale;
      target.put(halved ? 2 * k : k, point.swapped());
      if (halved) target.put(2 * k + 1, point);
    }
  }

  explicit Transform(const Plan& plan) : plan(plan) {}

 public:
  static void run(const void* plan, int64_t begin, int64_t end) {
    Transform own(*static_cast<const Plan*>(plan));
    for (int64_t line = begin * lanes; line < end * lanes; line += lanes) {
      if (own.plan.kind == FROM_REAL) own.from_real(line);
      else if (own.plan.kind == TO_REAL) own.to_real(line);
      else own.complex_lines(line);
    }
  }
};

}  // namespace

extern "C" const char* granum_fourier(const Plan& plan, granum::Stream* stream) {
  const int64_t range[] = {0, (plan.lines + lanes - 1) / lanes};
  const granum::Loop loop{&plan, plan.single ? Transform<float>::run : Transform<double>::run};
  return granum::dispatch("granum::fourier", granum::Arguments(range, nullptr), stream, loop);
}
#endif
