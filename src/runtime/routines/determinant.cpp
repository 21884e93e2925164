#include <algorithm>
#include <cmath>

#include "runtime/routines/routines.h"

namespace tilewright::routines {
namespace {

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

void determinant(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto results = call.outputs.allocate(0, x.dims.first(x.dims.size() - 2)).elements<double>();
  const auto matrix = call.outputs.allocate(1, x.dims.last(2)).elements<double>();
  for (std::size_t k = 0; k < results.size(); ++k) {
    std::ranges::copy(x.elements<double>().subspan(k * matrix.size(), matrix.size()), matrix.begin());
    results[k] = eliminate(matrix, x.dims.back());
  }
}

}  // namespace tilewright::routines
