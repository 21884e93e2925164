// Stockham's FFT for lengths whose prime factors are small, and Bluestein's convolution for the others.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

// std::complex guards its products against infinities, which keeps loops from vectorising.
template <typename T>
struct Complex {
  T re;
  T im;

  Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  Complex conjugate() const { return {re, -im}; }
};

template <typename T>
using Signal = std::span<Complex<T>>;

// e^(-2 pi i k / n) for each k. Products of a coarse and a fine root in float64 save most calls of sin and cos.
template <typename T>
void fill_with_roots(Signal<T> roots) {
  constexpr std::size_t kFine = 16;
  const auto root = [&](std::size_t k) -> Complex<double> {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(roots.size());
    return {std::cos(angle), std::sin(angle)};
  };
  std::array<Complex<double>, kFine> fine{};
  for (std::size_t k = 0; k < kFine; ++k) fine[k] = root(k);
  for (std::size_t start = 0; start < roots.size(); start += kFine) {
    const Complex<double> coarse = root(start);
    for (std::size_t k = 0; k < std::min(kFine, roots.size() - start); ++k) {
      const auto [re, im] = coarse * fine[k];
      roots[start + k] = {static_cast<T>(re), static_cast<T>(im)};
    }
  }
}

template <typename T, std::size_t Radix>
std::array<Complex<T>, Radix> butterfly(const std::array<Complex<T>, Radix>& a,
                                        const std::array<Complex<T>, Radix>& roots) {
  if constexpr (Radix == 2) {
    return {a[0] + a[1], a[0] - a[1]};
  } else if constexpr (Radix == 4) {
    const Complex<T> turned{a[1].im - a[3].im, a[3].re - a[1].re};
    return {(a[0] + a[2]) + (a[1] + a[3]), (a[0] - a[2]) + turned, (a[0] + a[2]) - (a[1] + a[3]),
            (a[0] - a[2]) - turned};
  } else {
    std::array<Complex<T>, Radix> b;
    b.fill(a[0]);
    for (std::size_t j = 1; j < Radix; ++j) {
      for (std::size_t k = 0; k < Radix; ++k) b[k] = b[k] + (k == 0 ? a[j] : a[j] * roots[j * k % Radix]);
    }
    return b;
  }
}

// Splits each of `stride` interleaved transforms into `Radix` shorter ones.
template <std::size_t Radix, typename T>
void split(const Complex<T>* __restrict from, Complex<T>* __restrict to, std::size_t stride, Signal<T> roots) {
  const std::size_t part = roots.size() / Radix;
  std::array<Complex<T>, Radix> own;
  for (std::size_t k = 0; k < Radix; ++k) own[k] = roots[k * part];
  for (std::size_t start = 0; start < part; start += stride) {
    std::array<Complex<T>, Radix> twiddles;
    for (std::size_t k = 0; k < Radix; ++k) twiddles[k] = roots[k * start];
    for (std::size_t i = 0; i < stride; ++i) {
      std::array<Complex<T>, Radix> a;
      for (std::size_t k = 0; k < Radix; ++k) a[k] = from[k * part + start + i];
      a = butterfly(a, own);
      for (std::size_t k = 0; k < Radix; ++k) to[Radix * start + k * stride + i] = k == 0 ? a[0] : a[k] * twiddles[k];
    }
  }
}

bool has_small_factors(std::size_t length) {
  for (const std::size_t prime : {2, 3, 5}) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

// Leaves the result in `x`, which may swap with `spare`.
template <typename T>
void stockham(Signal<T>& x, Signal<T>& spare, Signal<T> roots) {
  std::size_t stride = 1;
  const auto split_by = [&]<std::size_t Radix> {
    for (; x.size() / stride % Radix == 0; stride *= Radix) {
      split<Radix>(x.data(), spare.data(), stride, roots);
      std::swap(x, spare);
    }
  };
  split_by.template operator()<4>();
  split_by.template operator()<2>();
  split_by.template operator()<3>();
  split_by.template operator()<5>();
}

// The forward transform of one length.
template <typename T>
class Transform {
 public:
  static std::size_t padded(std::size_t length) {
    return has_small_factors(length) ? length : std::bit_ceil(2 * length);
  }
  static constexpr std::size_t kTables = 3;

  // `tables` holds kTables signals of the padded length, and `room` two.
  Transform(std::size_t length, Signal<T> tables, Signal<T> room)
      : length_(length), roots_(tables.first(padded(length))) {
    fill_with_roots(roots_);
    if (roots_.size() == length) return;
    chirp_ = tables.subspan(roots_.size(), length);
    filter_ = tables.last(roots_.size());
    const Signal<T> halves = room.first(2 * length);
    fill_with_roots(halves);
    for (std::size_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % halves.size())
      chirp_[k] = halves[square];

    Signal<T> x = room.first(roots_.size());
    Signal<T> spare = room.last(roots_.size());
    std::ranges::fill(x, Complex<T>{});
    for (std::size_t k = 0; k < length; ++k) x[k] = x[(x.size() - k) % x.size()] = chirp_[k].conjugate();
    stockham(x, spare, roots_);
    const Complex<T> scale{1 / static_cast<T>(x.size()), 0};
    std::ranges::transform(x, filter_.begin(), [&](Complex<T> z) { return z * scale; });
  }

  // Of the samples at the start of `room`.
  Signal<T> operator()(Signal<T> room) const {
    Signal<T> x = room.first(roots_.size());
    Signal<T> spare = room.last(roots_.size());
    if (!chirp_.empty()) {
      for (std::size_t k = 0; k < x.size(); ++k) x[k] = k < length_ ? x[k] * chirp_[k] : Complex<T>{};
      stockham(x, spare, roots_);
      for (std::size_t k = 0; k < x.size(); ++k) x[k] = (x[k] * filter_[k]).conjugate();
    }
    stockham(x, spare, roots_);
    for (std::size_t k = 0; k < chirp_.size(); ++k) x[k] = x[k].conjugate() * chirp_[k];
    return x.first(length_);
  }

 private:
  std::size_t length_;
  Signal<T> roots_;
  Signal<T> chirp_;  // This and the next are Bluestein's.
  Signal<T> filter_;
};

// The numbers of one signal, where they lie in a tensor.
template <typename T>
struct Line {
  Line(const TensorView& tensor, std::int64_t axis, std::int64_t number) : parts(tensor.dims.back()) {
    const AroundAxis around(tensor.dims, axis);
    const std::int64_t interleaved = around.inner / parts;
    first = tensor.elements<T>().data() + number / interleaved * around.length * around.inner +
            number % interleaved * parts;
    count = around.length;
    stride = around.inner;
  }

  Complex<T> at(std::int64_t k) const { return {first[k * stride], parts == 2 ? first[k * stride + 1] : 0}; }

  void set(std::int64_t k, Complex<T> z) const {
    first[k * stride] = z.re;
    if (parts == 2) first[k * stride + 1] = z.im;
  }

  std::int64_t parts;
  T* first;
  std::int64_t count;
  std::int64_t stride;
};

// The inverse is the conjugate of the conjugate's transform. A real result comes from half of a symmetric spectrum.
template <typename T>
void transform_line(const Line<T>& from, const Line<T>& to, std::int64_t length, bool is_inverse,
                    const Transform<T>& transform, Signal<T> room) {
  const bool is_half = to.parts == 1;
  const std::int64_t samples = std::min(from.count, is_half ? length / 2 + 1 : length);
  for (std::int64_t k = 0; k < samples; ++k) room[k] = is_inverse ? from.at(k).conjugate() : from.at(k);
  std::fill(room.begin() + samples, room.begin() + length, Complex<T>{});
  for (std::int64_t k = 1; is_half && 2 * k < length; ++k) room[length - k] = room[k].conjugate();
  const Signal<T> result = transform(room);
  const T scale = is_inverse ? 1 / static_cast<T>(length) : 1;
  for (std::int64_t k = 0; k < to.count; ++k) {
    // Models take a complex angle from the imaginary part's sign, so what must be zero is exactly that.
    const bool is_real = from.parts == 1 && (k == 0 || 2 * k == length);
    to.set(k, {result[k].re * scale, is_real ? 0 : result[k].im * (is_inverse ? -scale : scale)});
  }
}

template <typename T>
void transform_lines(const RoutineCall& call, const TensorView& y, std::int64_t length) {
  constexpr std::int64_t kItemsPerThread = 4;
  constexpr std::int64_t kWorkOfSample = 16;
  const std::int64_t axis = call.options[0];
  const std::int64_t lines = y.size() == 0 ? 0 : y.size() / y.dims[axis] / y.dims.back();
  const std::int64_t items = std::min(lines, kItemsPerThread * call.pool.threads());
  const auto padded =
      static_cast<std::int64_t>(lines == 0 ? 0 : Transform<T>::padded(std::max<std::int64_t>(length, 1)));
  const std::int64_t tables = Transform<T>::kTables * padded;
  const TensorView workspace = call.outputs.allocate(1, std::array{2 * (tables + items * 2 * padded)});
  if (lines == 0) return;
  if (length == 0) return void(std::ranges::fill(y.elements<T>(), 0));
  auto* memory = reinterpret_cast<Complex<T>*>(workspace.data);
  const auto room = [&](std::int64_t item) { return Signal<T>(memory + tables + item * 2 * padded, 2 * padded); };
  const Transform<T> transform(length, Signal<T>(memory, tables), room(0));
  share_if_large(call.pool, items, lines * padded * kWorkOfSample, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t line = begin * lines / items; line < end * lines / items; ++line) {
      transform_line(Line<T>(call.inputs[0], axis, line), Line<T>(y, axis, line), length, call.options[1] != 0,
                     transform, room(begin));
    }
  });
}

}  // namespace

void fourier(const RoutineCall& call) {
  const auto numbers = call.inputs[1].elements<std::int64_t>();
  const TensorView y = call.outputs.allocate(0, numbers.subspan(1));
  (y.type == DType::kFloat32 ? transform_lines<float> : transform_lines<double>)(call, y, numbers[0]);
}

}  // namespace tilewright::routines
