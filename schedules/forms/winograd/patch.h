// The arithmetic of one patch of Winograd's form, in float or, exactly, on words of two widened bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "schedules/analysis/anatomy.h"
#include "schedules/forms/winograd/transforms.h"

namespace tilewright {

class WinogradPatch {
 public:
  // The largest patch, up to `tile`, that suits the windows and cannot overflow.
  static std::optional<WinogradPatch> fitting(std::int64_t tile, const Anatomy& anatomy);

  const WinogradLines& lines() const { return lines_; }
  std::int64_t frequencies() const { return lines_[0].frequencies() * lines_[1].frequencies(); }
  std::int64_t weights() const { return lines_[0].weights() * lines_[1].weights(); }
  Expr weight_at(const Expr& frequency) const;

  // Each takes a rectangle and returns one, row by row.
  Exprs transform_inputs(const Exprs& inputs) const;
  Exprs transform_weights(const Exprs& taps) const;
  Exprs transform_products(const Exprs& products) const;

  // Of all the inputs, and then of each core. The cores are squares of two by two inputs, of which every window holds
  // one. So no window's sum is less than the least core's.
  Exprs sums_of_squares(const Exprs& inputs) const;
  // For each core, the first output whose window holds it.
  std::vector<std::int64_t> first_outputs_of_cores() const;

 private:
  WinogradPatch(WinogradLines lines, bool is_in_words) : lines_(std::move(lines)), is_in_words_(is_in_words) {}

  bool is_exact(std::int64_t words_in_sum) const;
  std::uint32_t gain() const { return static_cast<std::uint32_t>(lines_[0].gain() * lines_[1].gain()); }

  WinogradLines lines_;
  bool is_in_words_;
};

}  // namespace tilewright
