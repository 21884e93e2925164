#include "schedules/forms/winograd/transforms.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>

#include "support/arithmetic.h"

namespace tilewright {
namespace {

using Coefficients = std::vector<double>;
using Points = std::vector<double>;

// A point and its negative are neighbours, so that they can share their sums. Five points that lie on both sides of 1
// round half as badly as the first five of the usual ones.
Points finite_points(std::int64_t count, bool is_integral) {
  constexpr std::array kUsual{0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0};
  constexpr std::array kWhole{0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0};
  if (count == 5 && !is_integral) return {0.0, 1.5, -1.5, 0.625, -0.625};
  return (is_integral ? kWhole : kUsual) | std::views::take(count) | std::ranges::to<Points>();
}

bool mirrors_previous(std::size_t point, const Points& points) {
  return point > 0 && point % 2 == 0 && point < points.size();
}

// The polynomial that vanishes at each of the points but one, lowest power first.
Coefficients vanishing_polynomial(const Points& points, std::size_t spared) {
  Coefficients polynomial{1};
  for (std::size_t point = 0; point < points.size(); ++point) {
    if (point == spared) continue;
    polynomial.insert(polynomial.begin(), 0);
    for (std::size_t power = 0; power + 1 < polynomial.size(); ++power)
      polynomial[power] -= points[point] * polynomial[power + 1];
  }
  return polynomial;
}

// That polynomial at the point it spares. Interpolation divides by it.
double scale_at(const Points& points, std::size_t point) {
  double scale = 1;
  for (std::size_t other = 0; other < points.size(); ++other)
    scale *= other == point ? 1 : points[point] - points[other];
  return scale;
}

Coefficients powers_of(double x, std::int64_t count, double divisor) {
  Coefficients powers;
  for (std::int64_t power = 0; power < count; ++power) powers.push_back(std::pow(x, power) / divisor);
  return powers;
}

Coefficients powers_of_parity(Coefficients polynomial, std::size_t parity) {
  for (std::size_t power = 1 - parity; power < polynomial.size(); power += 2) polynomial[power] = 0;
  return polynomial;
}

std::int64_t growth_of(const Coefficients& weights) {
  return std::llround(std::ranges::fold_left(weights, 0.0, [](double sum, double x) { return sum + std::abs(x); }));
}

// Starts from a term that needs no multiplication, so that every other one is a single multiply-add.
Expr weighted_sum(const Coefficients& weights, const Exprs& values) {
  const auto first = static_cast<std::size_t>(std::ranges::find(weights, 1.0) - weights.begin());
  std::optional<Expr> total;
  if (first < weights.size()) total = values[first];
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (i == first || weights[i] == 0) continue;
    if (!total) {
      total = values[i] * weights[i];
    } else if (weights[i] == -1 || (weights[i] < 0 && !is_float(values[i].type()))) {
      total = *total - values[i] * -weights[i];
    } else {
      total = *total + values[i] * weights[i];
    }
  }
  return total.value();
}

Exprs phase_of(const Exprs& values, std::int64_t phase, std::int64_t stride) {
  return values | std::views::drop(phase) | std::views::stride(stride) | std::ranges::to<Exprs>();
}

Exprs to_frequencies(const Exprs& inputs, const Points& points) {
  Exprs results;
  for (std::size_t point = 0; point <= points.size(); ++point) {
    const Coefficients row = vanishing_polynomial(points, point);
    // When all points are in pairs, a pair's polynomials differ only in the sign of their odd powers.
    if (points.size() % 2 == 1 && mirrors_previous(point + 1, points)) {
      const Expr even = weighted_sum(powers_of_parity(row, 0), inputs);
      const Expr odd = weighted_sum(powers_of_parity(row, 1), inputs);
      results.insert(results.end(), {even + odd, even - odd});
      ++point;
    } else {
      results.push_back(weighted_sum(row, inputs));
    }
  }
  return results;
}

Exprs from_frequencies(const Exprs& products, const Points& points, std::int64_t count) {
  Exprs results;
  for (std::int64_t power = 0; power < count; ++power) {
    Coefficients weights;
    Exprs values;
    for (std::size_t point = 0; point < points.size(); ++point) {
      if (mirrors_previous(point, points)) {
        values.back() = power % 2 == 0 ? values.back() + products[point] : values.back() - products[point];
      } else {
        weights.push_back(std::pow(points[point], power));
        values.push_back(products[point]);
      }
    }
    weights.push_back(power + 1 == count ? 1 : 0);
    values.push_back(products.back());
    results.push_back(weighted_sum(weights, values));
  }
  return results;
}

}  // namespace

WinogradLine::WinogradLine(std::int64_t outputs, std::int64_t taps, std::int64_t stride, bool is_integral)
    : outputs_(outputs), taps_(taps), is_integral_(is_integral) {
  for (std::int64_t phase = 0; phase < stride; ++phase) {
    const std::int64_t own = ceil_div(taps - phase, stride);
    const Points points = finite_points(own == 1 ? 0 : outputs + own - 2, is_integral);
    for (std::size_t point = 0; point < points.size() && is_integral; ++point)
      gain_ = std::lcm(gain_, std::llround(scale_at(points, point)));
    phases_.push_back({own, points});
  }
}

std::int64_t WinogradLine::input_growth() const {
  std::int64_t most = 1;
  for (const auto& [taps, points] : phases_) {
    for (std::size_t point = 0; point <= points.size(); ++point)
      most = std::max(most, growth_of(vanishing_polynomial(points, point)));
  }
  return most;
}

std::int64_t WinogradLine::weight_growth() const {
  std::int64_t most = 1;
  for (const auto& [taps, points] : phases_) {
    for (const double x : points) most = std::max(most, growth_of(powers_of(x, taps, 1)));
  }
  return most;
}

Exprs WinogradLine::transform_inputs(const Exprs& inputs) const {
  Exprs results;
  for (const auto& [number, phase] : std::views::enumerate(phases_)) {
    const Exprs own = phase_of(inputs, number, stride());
    results.append_range(phase.taps == 1 ? own : to_frequencies(own, phase.points));
  }
  return results;
}

// The divisions of interpolation are made here, at build time, if fractions are allowed.
Exprs WinogradLine::transform_weights(const Exprs& taps) const {
  Exprs results;
  for (const auto& [number, phase] : std::views::enumerate(phases_)) {
    const Exprs own = phase_of(taps, number, stride());
    for (const auto& [point, x] : std::views::enumerate(phase.points))
      results.push_back(weighted_sum(powers_of(x, phase.taps, is_integral_ ? 1 : scale_at(phase.points, point)), own));
    results.push_back(own.back());
  }
  return results;
}

Exprs WinogradLine::transform_products(const Exprs& products) const {
  Exprs results;
  auto next = products.begin();
  for (const auto& [taps, points] : phases_) {
    Exprs own(next, next + outputs_ + taps - 1);
    next += std::ssize(own);
    for (std::size_t point = 0; point < own.size() && is_integral_; ++point)
      own[point] = own[point] * (point < points.size() ? gain_ / std::llround(scale_at(points, point)) : gain_);
    if (taps > 1) own = from_frequencies(own, points, outputs_);
    for (std::size_t i = 0; i < results.size(); ++i) own[i] = results[i] + own[i];
    results = std::move(own);
  }
  return results;
}

Exprs in_both_dimensions(const WinogradLines& lines, Exprs (WinogradLine::*transform)(const Exprs&) const,
                         const Exprs& rectangle, std::int64_t width) {
  std::vector<Exprs> columns;
  for (std::int64_t column = 0; column < width; ++column)
    columns.push_back((lines[0].*transform)(phase_of(rectangle, column, width)));
  Exprs results;
  for (std::size_t row = 0; row < columns[0].size(); ++row) {
    Exprs values;
    for (const Exprs& column : columns) values.push_back(column[row]);
    results.append_range((lines[1].*transform)(values));
  }
  return results;
}

}  // namespace tilewright
