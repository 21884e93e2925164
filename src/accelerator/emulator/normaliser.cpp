#include "accelerator/emulator/normaliser.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilewright::emulator {
namespace {

constexpr std::int32_t wrapped(std::int64_t value) { return static_cast<std::int32_t>(value); }
constexpr std::int32_t square(std::int64_t value) { return wrapped(std::int64_t{wrapped(value)} * wrapped(value)); }

std::int32_t integer_gelu(std::int64_t x, const NormaliserState& state) {
  const std::int64_t clipped = std::min(wrapped(x < 0 ? -x : x), wrapped(-std::int64_t{state.b}));
  const std::int64_t erf = std::int64_t{square(clipped + state.b)} + state.c;
  return wrapped(x * wrapped((x < 0 ? -erf : erf) + state.c));
}

std::int32_t integer_exp(std::int64_t x, const NormaliserState& state) {
  const auto halvings = static_cast<std::uint32_t>(std::int64_t{wrapped(-x)} * state.inverse_ln2 >> 16);
  if (halvings >= 32) return 0;
  const auto power =
      static_cast<std::uint32_t>(std::int64_t{square(x + std::int64_t{halvings} * state.ln2 + state.b)} + state.c);
  return wrapped(power >> halvings);
}

}  // namespace

std::int64_t normaliser_cycles(Gather gather, std::int64_t on_chip_rows, std::int64_t dim) {
  // Only four lanes can apply a function. Division and the square root find a bit or two in each cycle.
  constexpr std::int64_t kLanes = 4, kDivide = 32, kSquareRoot = 16, kReciprocal = 26;
  switch (gather) {
    case Gather::kNothing:
      return on_chip_rows * std::max<std::int64_t>(dim / kLanes, 1);
    case Gather::kMean:
      return on_chip_rows + kDivide;
    case Gather::kInverseDeviation:
      return on_chip_rows + kDivide + kSquareRoot + kReciprocal;
    case Gather::kInverseSumExp:
      return on_chip_rows + kReciprocal;
    default:
      return on_chip_rows;
  }
}

void Normaliser::gather(Gather gather, std::span<const std::int32_t> sums, bool ends_row, const NormaliserState& state,
                        float scale) {
  using enum Gather;
  Statistics& statistics = slots_[state.slot];
  Running& running = statistics.running;
  running.count += std::ssize(sums);
  if (gather == kMax) {
    statistics.max = running.max = std::max(running.max, std::ranges::max(sums));
  } else if (gather == kSum || gather == kMean) {
    for (const std::int32_t x : sums) running.sum += x;
  } else if (gather == kVariance || gather == kInverseDeviation) {
    for (const std::int64_t x : sums) running.sum += square(x - statistics.mean);
  } else {
    for (const std::int64_t x : sums) running.sum += integer_exp(x - statistics.max, state);
  }
  if (!ends_row) return;
  const std::int32_t average = wrapped(wrapped(running.sum) / running.count);
  if (gather == kMean) {
    statistics.mean = average;
    running = {};
  } else if (gather == kInverseDeviation) {
    const double deviation = std::floor(std::sqrt(static_cast<std::uint32_t>(average)));
    statistics.deviation_scale = 1 / static_cast<float>(std::max(deviation, 1.0)) * scale;
    running = {};
  } else if (gather == kInverseSumExp) {
    statistics.exp_scale = 127 / static_cast<float>(wrapped(running.sum)) * scale;
  }
}

float Normaliser::apply(Activation activation, std::span<std::int32_t> sums, const NormaliserState& state,
                        float scale) const {
  const Statistics& statistics = slots_[state.slot];
  if (activation == Activation::kGelu) {
    for (std::int32_t& x : sums) x = integer_gelu(x, state);
    return scale;
  }
  if (activation == Activation::kLayerNorm) {
    for (std::int32_t& x : sums) x = wrapped(std::int64_t{x} - statistics.mean);
    return statistics.deviation_scale;
  }
  for (std::int32_t& x : sums) x = integer_exp(std::int64_t{x} - statistics.max, state);
  return statistics.exp_scale;
}

}  // namespace tilewright::emulator
