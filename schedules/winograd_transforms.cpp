#include "schedules/winograd_transforms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

namespace tilewright {
namespace {

using Coefficients = std::vector<double>;

// One of `finite` points. A point and its negative are neighbours, so that they can share their sums. Five points that
// lie on both sides of 1 round half as badly as the first five of the usual ones.
double point_at(std::size_t point, std::size_t finite) {
  constexpr std::array kUsual{0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0};
  constexpr std::array kFive{0.0, 1.5, -1.5, 0.625, -0.625};
  return finite == kFive.size() ? kFive[point] : kUsual[point];
}

bool mirrors_previous(std::size_t point, std::size_t finite) { return point > 0 && point % 2 == 0 && point < finite; }

// The polynomial that vanishes at each of the first `finite` points but one, lowest power first.
Coefficients vanishing_polynomial(std::size_t finite, std::size_t spared) {
  Coefficients polynomial{1};
  for (std::size_t point = 0; point < finite; ++point) {
    if (point == spared) continue;
    polynomial.insert(polynomial.begin(), 0);
    for (std::size_t power = 0; power + 1 < polynomial.size(); ++power)
      polynomial[power] -= point_at(point, finite) * polynomial[power + 1];
  }
  return polynomial;
}

// Starts from a term that needs no multiplication, so that every other one is a single multiply-add.
std::optional<Expr> weighted_sum(const Coefficients& weights, const Exprs& values) {
  const auto first = static_cast<std::size_t>(std::ranges::find(weights, 1.0) - weights.begin());
  std::optional<Expr> total;
  if (first < weights.size()) total = values[first];
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (i == first || weights[i] == 0) continue;
    if (!total) {
      total = values[i] * weights[i];
    } else {
      total = weights[i] == -1 ? *total - values[i] : *total + values[i] * weights[i];
    }
  }
  return total;
}

Coefficients powers_of_parity(Coefficients polynomial, std::size_t parity) {
  for (std::size_t power = 1 - parity; power < polynomial.size(); power += 2) polynomial[power] = 0;
  return polynomial;
}

}  // namespace

Exprs transform_inputs(const Exprs& inputs) {
  const std::size_t finite = inputs.size() - 1;
  Exprs results;
  for (std::size_t point = 0; point <= finite; ++point) {
    const Coefficients row = vanishing_polynomial(finite, point);
    // When all points are in pairs, a pair's polynomials differ only in the sign of their odd powers.
    if (finite % 2 == 1 && mirrors_previous(point + 1, finite)) {
      const Expr even = weighted_sum(powers_of_parity(row, 0), inputs).value();
      const Expr odd = weighted_sum(powers_of_parity(row, 1), inputs).value();
      results.insert(results.end(), {even + odd, even - odd});
      ++point;
    } else {
      results.push_back(weighted_sum(row, inputs).value());
    }
  }
  return results;
}

Exprs transform_weights(const Exprs& weights, std::size_t count) {
  const std::size_t finite = count - 1;
  Exprs results;
  for (std::size_t point = 0; point < finite; ++point) {
    const double x = point_at(point, finite);
    double scale = 1;
    for (std::size_t other = 0; other < finite; ++other) scale *= other == point ? 1 : x - point_at(other, finite);
    results.push_back(weighted_sum({1 / scale, x / scale, x * x / scale}, weights).value());
  }
  results.push_back(weights.back());
  return results;
}

Exprs transform_outputs(const Exprs& products) {
  const std::size_t finite = products.size() - 1;
  const std::size_t count = products.size() - 2;
  Exprs results;
  for (std::size_t power = 0; power < count; ++power) {
    Coefficients weights;
    Exprs values;
    for (std::size_t point = 0; point < finite; ++point) {
      if (mirrors_previous(point, finite)) {
        values.back() = power % 2 == 0 ? values.back() + products[point] : values.back() - products[point];
      } else {
        weights.push_back(std::pow(point_at(point, finite), power));
        values.push_back(products[point]);
      }
    }
    weights.push_back(power + 1 == count ? 1 : 0);
    values.push_back(products.back());
    results.push_back(weighted_sum(weights, values).value());
  }
  return results;
}

Exprs in_both_dimensions(const Exprs& square, std::size_t side, const std::function<Exprs(const Exprs&)>& transform) {
  std::vector<Exprs> columns;
  for (std::size_t column = 0; column < side; ++column) {
    Exprs values;
    for (std::size_t row = 0; row < side; ++row) values.push_back(square[row * side + column]);
    columns.push_back(transform(values));
  }
  Exprs results;
  for (std::size_t row = 0; row < columns[0].size(); ++row) {
    Exprs values;
    for (const Exprs& column : columns) values.push_back(column[row]);
    results.append_range(transform(values));
  }
  return results;
}

}  // namespace tilewright
