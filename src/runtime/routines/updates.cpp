// Routines whose writes depend on their order, or go where the data says.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"
#include "support/random.h"

namespace tilewright::routines {
namespace {

template <Combination How, typename T>
T combined(T a, T b) {
  // Integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (How == Combination::kAdd) return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  if constexpr (How == Combination::kMultiply) return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
  if constexpr (How == Combination::kMin) return b < a || std::isnan(b) ? b : a;
  if constexpr (How == Combination::kMax) return b > a || std::isnan(b) ? b : a;
  return b;
}

// Combines `count` elements with as many of `to`.
using Update = void (*)(std::byte* to, const std::byte* from, std::int64_t count);

template <Combination How, typename T>
void update(std::byte* to, const std::byte* from, std::int64_t count) {
  auto* old = reinterpret_cast<T*>(to);
  std::transform(old, old + count, reinterpret_cast<const T*>(from), old, combined<How, T>);
}

template <std::int64_t Bytes>
void overwrite(std::byte* to, const std::byte* from, std::int64_t count) {
  count == 1 ? std::memcpy(to, from, Bytes) : std::memcpy(to, from, count * Bytes);
}

Update update_for(Combination how, DType type) {
  using enum Combination;
  if (how == kReplace) {
    const std::int64_t bytes = bytes_of(type);
    return bytes == 1 ? overwrite<1> : bytes == 2 ? overwrite<2> : bytes == 4 ? overwrite<4> : overwrite<8>;
  }
  if (type == DType::kBool && how == kAdd) how = kMax;
  return with_number_type(type, [&]<typename T>(T) -> Update {
    if (how == kAdd) return update<kAdd, T>;
    if (how == kMultiply) return update<kMultiply, T>;
    return how == kMin ? update<kMin, T> : update<kMax, T>;
  });
}

TensorView copy_of_data(const RoutineCall& call) {
  const TensorView& data = call.inputs[0];
  const TensorView copy = call.outputs.allocate(0, data.dims);
  share_if_large(call.pool, std::ssize(data.bytes()), data.size() / 8, [&](std::int64_t begin, std::int64_t end) {
    std::copy(data.data + begin, data.data + end, copy.data + begin);
  });
  return copy;
}

template <Combination How, typename T>
void accumulate_rows(const T* x, T* y, const AroundAxis& around, bool is_exclusive, bool is_reversed) {
  const std::int64_t step = is_reversed ? -around.inner : around.inner;
  for (std::int64_t outer = 0; outer < around.outer; ++outer) {
    std::int64_t row = (outer * around.length + (is_reversed ? around.length - 1 : 0)) * around.inner;
    for (std::int64_t i = row; i < row + around.inner; ++i)
      y[i] = is_exclusive ? T{How == Combination::kMultiply} : x[i];
    for (std::int64_t done = 1; done < around.length; ++done) {
      row += step;
      for (std::int64_t i = row; i < row + around.inner; ++i) {
        y[i] = combined<How>(y[i - step], x[is_exclusive ? i - step : i]);
      }
    }
  }
}

// Gaussian elimination with partial pivoting, in place.
double eliminate(std::span<double> matrix, std::int64_t n) {
  const auto row = [&](std::int64_t index) { return matrix.subspan(index * n, n); };
  double product = 1;
  for (std::int64_t column = 0; column < n; ++column) {
    std::int64_t best = column;
    for (std::int64_t below = column + 1; below < n; ++below) {
      if (std::abs(row(below)[column]) > std::abs(row(best)[column])) best = below;
    }
    if (best != column) std::ranges::swap_ranges(row(best), row(column));
    const double pivot = row(column)[column];
    product *= best != column ? -pivot : pivot;
    for (std::int64_t below = column + 1; below < n && pivot != 0; ++below) {
      const double factor = row(below)[column] / pivot;
      for (std::int64_t k = column + 1; k < n; ++k) row(below)[k] -= factor * row(column)[k];
    }
  }
  return product;
}

}  // namespace

void scatter_elements(const RoutineCall& call) {
  const TensorView result = copy_of_data(call);
  const TensorView& indices = call.inputs[1];
  const Update apply = update_for(static_cast<Combination>(call.options[0]), result.type);
  const std::int64_t axis = call.options[1];
  const std::int64_t bytes = bytes_of(result.type);
  const AroundAxis around(result.dims, axis);

  // A row takes in the last axes, as far as neighbours among the indices stand for neighbours in the data.
  std::int64_t row_axis = std::ssize(result.dims) - 1;
  while (row_axis > axis + 1 && indices.dims[row_axis] == result.dims[row_axis]) --row_axis;
  const std::int64_t width = count_of(indices.dims.subspan(row_axis));
  const bool runs_along_axis = row_axis == axis;
  const std::int64_t count = indices.size();
  for (std::int64_t first = 0; first < count; first += width) {
    std::int64_t base = 0;
    std::int64_t stride = count_of(result.dims.subspan(row_axis));
    for (std::int64_t outer = row_axis - 1, rest = first / width; outer >= 0; rest /= indices.dims[outer--]) {
      if (outer != axis) base += rest % indices.dims[outer] * stride;
      stride *= result.dims[outer];
    }
    const auto row = indices.elements<std::int64_t>().subspan(first, width);
    for (std::int64_t begin = 0, end = 0; begin < width; begin = end) {
      // Exporters repeat one index along whole slices.
      for (++end; !runs_along_axis && end < width && row[end] == row[begin];) ++end;
      const std::int64_t to =
          base + position_in(row[begin], around.length) * around.inner + (runs_along_axis ? 0 : begin);
      apply(result.data + to * bytes, call.inputs[2].data + (first + begin) * bytes, end - begin);
    }
  }
}

void scatter_slices(const RoutineCall& call) {
  const TensorView result = copy_of_data(call);
  const TensorView& indices = call.inputs[1];
  const Update apply = update_for(static_cast<Combination>(call.options[0]), result.type);
  const std::int64_t depth = indices.dims.back();
  const std::int64_t slices = count_of(indices.dims.first(indices.dims.size() - 1));
  const std::int64_t length = count_of(result.dims.subspan(depth));
  const std::int64_t bytes = length * bytes_of(result.type);
  const std::int64_t* index = indices.elements<std::int64_t>().data();
  for (std::int64_t slice = 0; slice < slices; ++slice) {
    std::int64_t to = 0;
    for (const std::int64_t extent : result.dims.first(depth)) to = to * extent + position_in(*index++, extent);
    if (length > 0) apply(result.data + to * bytes, call.inputs[2].data + slice * bytes, length);
  }
}

void accumulate(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const TensorView y = call.outputs.allocate(0, x.dims);
  const AroundAxis around(x.dims, call.inputs[1].elements<std::int64_t>()[0]);
  if (x.size() == 0) return;
  with_number_type(x.type, [&]<typename T>(T) {
    const auto rows = static_cast<Combination>(call.options[0]) == Combination::kAdd
                          ? accumulate_rows<Combination::kAdd, T>
                          : accumulate_rows<Combination::kMultiply, T>;
    rows(x.elements<T>().data(), y.elements<T>().data(), around, call.options[1] != 0, call.options[2] != 0);
  });
}

void determinant(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto results = call.outputs.allocate(0, x.dims.first(x.dims.size() - 2)).elements<double>();
  const auto matrix = call.outputs.allocate(1, x.dims.last(2)).elements<double>();
  for (std::size_t k = 0; k < results.size(); ++k) {
    std::ranges::copy(x.elements<double>().subspan(k * matrix.size(), matrix.size()), matrix.begin());
    results[k] = eliminate(matrix, x.dims.back());
  }
}

void random_uniform(const RoutineCall& call) {
  Rng rng(call.draws.next_seed(static_cast<Seeding>(call.options[1]), call.options[0]));
  const TensorView result = call.outputs.allocate(0, call.inputs[0].elements<std::int64_t>());
  if (result.type == DType::kFloat64) {
    std::ranges::generate(result.elements<double>(), [&] { return rng.uniform(); });
  } else {
    // Rounding a double could give 1.
    std::ranges::generate(result.elements<float>(), [&] { return static_cast<float>(rng.next() >> 40) * 0x1p-24F; });
  }
}

void join_sequence(const RoutineCall& call) {
  const TensorView& shapes = call.inputs[1];
  const std::int64_t count = shapes.dims[0];
  const std::int64_t axis = call.options[0];
  const bool is_new = call.options[1] != 0;
  if (count == 0) refuse("its sequence is empty");
  const auto shape_of = [&](std::int64_t item) {
    return shapes.elements<const std::int64_t>().subspan(item * shapes.dims[1], shapes.dims[1]);
  };
  std::vector<std::int64_t> dims(shape_of(0).begin(), shape_of(0).end());
  for (std::int64_t item = 1; item < count; ++item) {
    for (std::int64_t other = 0; other < std::ssize(dims); ++other) {
      if (other == axis && !is_new) {
        dims[axis] += shape_of(item)[axis];
      } else if (dims[other] != shape_of(item)[other]) {
        refuse("cannot join the shapes ", shape_of(0), " and ", shape_of(item), " along axis ", axis);
      }
    }
  }
  if (is_new) dims.insert(dims.begin() + axis, count);

  const TensorView result = call.outputs.allocate(0, dims);
  const AroundAxis around(dims, axis);
  const std::int64_t slice = around.inner * bytes_of(result.type);
  const std::byte* from = call.inputs[0].data;
  for (std::int64_t item = 0, start = 0; item < count; ++item) {
    const std::int64_t length = is_new ? 1 : shape_of(item)[axis];
    for (std::int64_t outer = 0; outer < around.outer; ++outer, from += length * slice) {
      std::copy_n(from, length * slice, result.data + (outer * around.length + start) * slice);
    }
    start += length;
  }
}

void split_sequence(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const AroundAxis around(x.dims, call.options[0]);
  const std::int64_t slice = around.inner * bytes_of(x.type);
  const auto lengths = call.inputs[1].elements<std::int64_t>();
  std::byte* to = call.outputs.allocate(0, std::array{x.size()}).data;
  const auto refuse_lengths = [&] { refuse("cannot split an extent of ", around.length, " into ", lengths); };
  std::int64_t start = 0;
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > around.length - start) refuse_lengths();
    for (std::int64_t outer = 0; outer < around.outer; ++outer) {
      to = std::copy_n(x.data + (outer * around.length + start) * slice, length * slice, to);
    }
    start += length;
  }
  if (start != around.length) refuse_lengths();
}

}  // namespace tilewright::routines
