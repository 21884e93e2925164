// Products that are more exact than the accelerator's own rounding allows. The CPU rounds their operands as the model
// runs, with steps that follow the values, so nothing is clipped. The array returns int32 sums, which the CPU scales.
//
// An operand may be split in two halves: a high byte, and a low one for what rounding to the first one lost.
//
//   a * b = a.high * b.high + a.low * b.high / (a's low steps) + a.high * b.low / (b's low steps) + next to nothing
//
// Each term is one pass through the array. The passes differ only in their addresses, so they are tuned once.
#pragma once

#include "accelerator/partition/constants.h"
#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

// How the CPU rounds an activation.
struct RowRounding {
  TensorId tensor = -1;
  int innermost = 0;        // The axis that is contiguous in the accelerator's memory.
  std::vector<int> shared;  // The axes along which values share a step. They include all that the product sums over.
  bool splits = false;
  bool may_be_unsigned = false;  // The product can make up for a zero point.
};

// An activation in the accelerator's memory.
struct WideOperand {
  Image high;
  std::optional<Image> low;
  Stage steps;        // The value of one step of `high`, with an extent of 1 along the shared axes.
  double usual_step;  // Of the last half, as the calibration's spreads suggest.
};

WideOperand read_wide(Lowering& lowering, const RowRounding& rounding);

// Memory for one pass's sums, with the shape of `result`.
Image allocate_sums(Lowering& lowering, TensorId result, const AxisOrder& order);

// A product by constant weights. `draft` reads `input.high` and writes `sums`, and lacks only its weights.
void add_wide_product(Lowering& lowering, Draft draft, const Weights& weights, const WideOperand& input,
                      const Image& sums, int channel_axis);

// A MatMul of two activations. `add_pass` adds the layers that multiply two images of bytes into one of sums.
void add_wide_matrix_product(Lowering& lowering, const ModelNode& node,
                             const std::function<void(const Image&, const Image&, const Image&)>& add_pass);

}  // namespace tilewright::accelerator
