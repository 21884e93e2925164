// The three linear maps of Winograd's F(m, r), derived by interpolation at m + r - 2 points and infinity. Elementwise,
// transformed inputs times transformed weights are transformed outputs.
// They are written as sparse sums, because LLVM may not drop a multiplication by zero.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ir/expr.h"

namespace tilewright {

// Along one dimension. A window of stride 2 is the sum of two of stride 1, its phases: the even taps on the even
// inputs, and the odd on the odd. Their frequencies stand one after the other.
class WinogradLine {
 public:
  // An integral line has only whole coefficients, and leaves its outputs `gain` times too large.
  WinogradLine(std::int64_t outputs, std::int64_t taps, std::int64_t stride, bool is_integral);

  std::int64_t outputs() const { return outputs_; }
  std::int64_t taps() const { return taps_; }
  std::int64_t stride() const { return std::ssize(phases_); }
  // There are as many inputs.
  std::int64_t frequencies() const { return taps_ + (outputs_ - 1) * stride(); }
  // A phase of one tap is not transformed, so all its frequencies, which are the last, share one weight.
  std::int64_t weights() const { return phases_.back().taps == 1 ? frequencies() - outputs_ + 1 : frequencies(); }

  // Of an integral line. Growth is how many times larger than the largest value a transformed one can be.
  std::int64_t gain() const { return gain_; }
  std::int64_t input_growth() const;
  std::int64_t weight_growth() const;

  Exprs transform_inputs(const Exprs& inputs) const;
  Exprs transform_weights(const Exprs& taps) const;
  Exprs transform_products(const Exprs& products) const;

 private:
  struct Phase {
    std::int64_t taps = 1;
    std::vector<double> points;  // The finite ones.
  };

  std::int64_t outputs_;
  std::int64_t taps_;
  bool is_integral_;
  std::vector<Phase> phases_;
  std::int64_t gain_ = 1;
};

using WinogradLines = std::array<WinogradLine, 2>;  // Down, and across.

// Applies one of the maps along both dimensions of a rectangle of values, which is given and returned row by row.
Exprs in_both_dimensions(const WinogradLines& lines, Exprs (WinogradLine::*transform)(const Exprs&) const,
                         const Exprs& rectangle, std::int64_t width);

}  // namespace tilewright
