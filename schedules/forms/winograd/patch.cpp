#include "schedules/forms/winograd/patch.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>

#include "schedules/instructions/words.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr std::int64_t kLowSign = 0x8000;

// Sums and multiples of low + 65536 * high act on both halves of a word at once. That number differs from the word
// only in the borrow of a negative low half.
Expr number_in(const Expr& word) { return binary(Op::kXor, word, kLowSign) - kLowSign; }
Expr word_for(const Expr& number) { return binary(Op::kXor, number + kLowSign, kLowSign); }

// Modulo 2^32, by Newton's method, which doubles the correct bits in each step.
std::uint32_t inverse_of(std::uint32_t odd) {
  std::uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return inverse;
}

template <typename Function>
Exprs each(const Exprs& values, const Function& function) {
  return values | std::views::transform(function) | std::ranges::to<Exprs>();
}

// A tile of m stands for the m + 2 points of F(m, 3), which set how coarsely it rounds. So longer windows get fewer
// outputs. More frequencies than these make code too long to gain.
std::int64_t outputs_along(const Window& window, std::int64_t tile) {
  constexpr std::int64_t kMostFrequencies = 9;
  const std::int64_t taps = extent_of(window.tap)->integer;
  const std::int64_t as_fine = std::clamp<std::int64_t>(tile + 3 - ceil_div(taps, window.stride), 2, tile);
  return std::min(as_fine, (kMostFrequencies - taps) / window.stride + 1);
}

// Core k covers the inputs 2k + 1 and 2k + 2. At a stride of 1 it serves two outputs, and at a stride of 2 one.
std::int64_t cores_along(const WinogradLine& line) { return ceil_div(line.outputs() * line.stride(), 2L); }

}  // namespace

std::optional<WinogradPatch> WinogradPatch::fitting(std::int64_t tile, const Anatomy& anatomy) {
  const std::vector<Window>& windows = anatomy.operands[0].windows;
  const Nest& root = anatomy.roots[0];
  const bool is_in_words = sums_shorts(root);
  std::int64_t steps = 1;
  for (const Expr& axis : root.reduced_axes()) steps *= extent_of(axis)->integer;

  std::array outputs{outputs_along(windows[0], tile), outputs_along(windows[1], tile)};
  const auto line = [&](std::size_t i) {
    return WinogradLine(outputs[i], extent_of(windows[i].tap)->integer, windows[i].stride, is_in_words);
  };
  for (; std::ranges::min(outputs) >= 2; --*std::ranges::max_element(outputs)) {
    WinogradPatch patch({line(0), line(1)}, is_in_words);
    if (!is_in_words || patch.is_exact(steps)) return patch;
  }
  return std::nullopt;
}

// For any bytes. The factors have to fit 16 bits. Sums may wrap, but the result must fit what is left of 32 bits when
// the gain's powers of two have been shifted out.
bool WinogradPatch::is_exact(std::int64_t words_in_sum) const {
  const auto& [down, across] = lines_;
  const std::int64_t largest_factor = std::max(kLargestInput * down.input_growth() * across.input_growth(),
                                               kLargestWeight * down.weight_growth() * across.weight_growth());
  const std::int64_t largest_total = 2 * words_in_sum * kLargestInput * kLargestWeight;
  return largest_factor <= std::numeric_limits<std::int16_t>::max() &&
         largest_total <= std::numeric_limits<std::int32_t>::max() >> std::countr_zero(gain());
}

Expr WinogradPatch::weight_at(const Expr& frequency) const {
  if (weights() == frequencies()) return frequency;
  const auto& [down, across] = lines_;
  return min(floor_div(frequency, across.frequencies()), down.weights() - 1) * across.weights() +
         min(floor_mod(frequency, across.frequencies()), across.weights() - 1);
}

Exprs WinogradPatch::transform_inputs(const Exprs& inputs) const {
  const Exprs results = in_both_dimensions(lines_, &WinogradLine::transform_inputs, inputs, lines_[1].frequencies());
  return is_in_words_ ? each(results, word_for) : results;
}

Exprs WinogradPatch::transform_weights(const Exprs& taps) const {
  const Exprs results = in_both_dimensions(lines_, &WinogradLine::transform_weights,
                                           is_in_words_ ? each(taps, number_in) : taps, lines_[1].taps());
  return is_in_words_ ? each(results, word_for) : results;
}

Exprs WinogradPatch::transform_products(const Exprs& products) const {
  Exprs totals = in_both_dimensions(lines_, &WinogradLine::transform_products, products, lines_[1].frequencies());
  if (!is_in_words_) return totals;
  const int twos = std::countr_zero(gain());
  const auto odd_inverse = static_cast<std::int32_t>(inverse_of(gain() >> twos));
  return each(totals, [&](const Expr& total) { return binary(Op::kShiftRight, total * odd_inverse, twos); });
}

Exprs WinogradPatch::sums_of_squares(const Exprs& inputs) const {
  const auto& [down, across] = lines_;
  const auto add_square = [](std::optional<Expr>& total, const Expr& x) { total = total ? *total + x * x : x * x; };
  std::vector<std::optional<Expr>> cores(cores_along(down) * cores_along(across));
  std::vector<std::optional<Expr>> rims(down.frequencies());  // One for each row, so that the sums overlap in time.
  for (const auto& [point, x] : std::views::enumerate(inputs)) {
    const std::int64_t row = point / across.frequencies();
    const std::int64_t core_row = floor_div(row - 1, 2L);
    const std::int64_t core_column = floor_div(point % across.frequencies() - 1, 2L);
    const bool is_in_core =
        core_row >= 0 && core_row < cores_along(down) && core_column >= 0 && core_column < cores_along(across);
    add_square(is_in_core ? cores[core_row * cores_along(across) + core_column] : rims[row], x);
  }
  Exprs sums{rims[0].value()};
  for (const std::optional<Expr>& rim : rims | std::views::drop(1)) sums[0] = sums[0] + rim.value();
  for (const std::optional<Expr>& core : cores) {
    sums[0] = sums[0] + core.value();
    sums.push_back(core.value());
  }
  return sums;
}

std::vector<std::int64_t> WinogradPatch::first_outputs_of_cores() const {
  const auto& [down, across] = lines_;
  std::vector<std::int64_t> outputs;
  for (std::int64_t row = 0; row < cores_along(down); ++row) {
    for (std::int64_t column = 0; column < cores_along(across); ++column)
      outputs.push_back(2 * row / down.stride() * across.outputs() + 2 * column / across.stride());
  }
  return outputs;
}

}  // namespace tilewright
