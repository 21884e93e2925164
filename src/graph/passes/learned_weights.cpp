#include "graph/passes/learned_weights.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <ranges>

#include "graph/passes/constants.h"
#include "ir/algebra.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

using Positions = std::vector<std::int64_t>;

// Learned weights have the same statistics throughout, so a sample is enough. Its stride follows the golden ratio, so
// that it cannot alias with any axis.
Positions sample_of(std::int64_t count) {
  constexpr std::int64_t kSamples = 128;
  auto step = static_cast<std::int64_t>(static_cast<double>(count) / std::numbers::phi);
  while (std::gcd(step, count) > 1) ++step;
  Positions sample(std::min(count, kSamples));
  for (std::int64_t i = 0; i < std::ssize(sample); ++i) sample[i] = i * step % count;
  return sample;
}

bool looks_learned(const Array& weights, std::int64_t origin, const Positions& sample) {
  constexpr double kFinestFraction = 1 << 8;  // Sixteenths, as in a Gaussian kernel, sum as exactly as whole numbers.
  constexpr double kLeastShareOfSign = 0.01;
  std::size_t zeros = 0;
  double total = 0;
  double magnitude = 0;
  double smallest = INFINITY;
  double largest = 0;
  bool is_whole = true;
  for (const std::int64_t position : sample) {
    const double weight = weights.real_at(origin + position);
    zeros += weight == 0 ? 1 : 0;
    total += weight;
    magnitude += std::abs(weight);
    if (weight != 0) smallest = std::min(smallest, std::abs(weight));
    largest = std::max(largest, std::abs(weight));
    is_whole = is_whole && std::fmod(weight * kFinestFraction, 1) == 0;
  }
  const bool is_dense = 4 * zeros <= sample.size();
  const bool has_both_signs = (magnitude - std::abs(total)) / 2 > kLeastShareOfSign * magnitude;
  const bool is_binary = smallest == largest;
  return is_dense && has_both_signs && !is_whole && !is_binary;
}

// The load of a contraction's constant factor, where that reads just one tensor.
std::optional<Expr> weights_of(const Graph& graph, const Expr& reduction) {
  if (!is_float(reduction.type()) || !is_contraction(reduction)) return std::nullopt;
  for (const Expr& factor : reduction[0]->operands) {
    const Exprs loads = collect(factor, Op::kLoad);
    if (loads.size() == 1 && graph[loads[0]->id()].constant) return loads[0];
  }
  return std::nullopt;
}

// How far `position` moves to each point of the axes, if it moves evenly along each.
std::optional<Positions> moves_along(const Exprs& axes, const Expr& position) {
  Positions moves{0};
  for (const Expr& axis : axes) {
    const std::optional<std::int64_t> stride = stride_along(position, axis).and_then(&Expr::as_integer);
    const std::optional<std::int64_t> extent = extent_of(axis).as_integer();
    if (!stride || !extent) return std::nullopt;
    Positions longer;
    for (const std::int64_t move : moves) {
      for (std::int64_t step = 0; step < *extent; ++step) longer.push_back(move + step * *stride);
    }
    moves = std::move(longer);
  }
  return moves;
}

}  // namespace

bool is_learned_layer(const Graph& graph, const Expr& reduction) {
  const std::optional<Expr> load = weights_of(graph, reduction);
  if (!load) return false;
  const Array& weights = graph[(*load)->id()].constant.value();
  return looks_learned(weights, 0, sample_of(weights.size()));
}

bool has_only_learned_filters(const Graph& graph, const Expr& reduction) {
  const std::optional<Expr> load = weights_of(graph, reduction);
  if (!load || !std::ranges::contains(reduction[0]->operands, *load) || !is_constant(graph, *load)) return false;
  const TensorInfo& tensor = graph[(*load)->id()];
  const Array& weights = tensor.constant.value();
  const Expr position = flatten_index((*load)->operands, tensor.type.shape);
  Exprs channels;
  Exprs steps;
  Bindings at_start;
  for (const Expr& axis : axes_in(position)) {
    (std::ranges::contains(reduction_axes(reduction), axis) ? steps : channels).push_back(axis);
    at_start.emplace(axis->name, 0);
  }
  const std::optional<std::int64_t> first = substitute(position, at_start).as_integer();
  const std::optional<Positions> filters = moves_along(channels, position);
  const std::optional<Positions> taps = moves_along(steps, position);
  if (!first || !filters || !taps) return false;

  Positions sample = sample_of(std::ssize(*taps));
  for (std::int64_t& tap : sample) tap = (*taps)[tap];
  return std::ranges::all_of(*filters, [&](std::int64_t filter) {
    const auto is_zero = [&](std::int64_t tap) { return weights.real_at(*first + filter + tap) == 0; };
    return looks_learned(weights, *first + filter, sample) || std::ranges::all_of(*taps, is_zero);
  });
}

}  // namespace tilewright
