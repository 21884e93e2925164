// In the accelerator's code, "layer" means only this, the one kind of operation that it runs: a convolution over
// strided NHWC images, with a fixed epilogue. GEMMs, additions, copies and pools are special cases of it, and a node of
// the model may become several layers or part of one. Q scales and rounds, and D is the side of the systolic array.
//
//   sum[g,n,y,x,k] = bias[g,k] + Q(addend[g,n,y,x,k]) + the sum over r, s, c of input[g,n,y',x',c] * weights[g,r,s,c,k]
//   output         = pool(table(relu(Q(sum))))
//
// A Layer holds all that its cycles depend on, and Operands the rest, so equal layers of any model are tuned once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "accelerator/emulator/hardware.h"

namespace tilewright {

struct Workload;

// A sliding window along one axis. Positions outside the input are padding, and `before` may be negative.
struct LayerAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;

  static LayerAxis plain(std::int64_t extent) { return {extent, extent}; }
  std::int64_t position(std::int64_t at, std::int64_t tap) const { return at * stride + tap * dilation - before; }
  bool is_padded() const { return before > 0 || position(output - 1, taps - 1) >= input; }
  bool operator==(const LayerAxis&) const = default;
};

// In elements. Weights have a row of output channels for each (r, s, c), and those rows are `column` apart.
struct Strides {
  std::int64_t group = 0;
  std::int64_t batch = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;
  std::int64_t skew = 0;  // How far the first element is past the start of a memory line.

  std::int64_t at(std::int64_t g, std::int64_t n, std::int64_t y, std::int64_t x) const {
    return g * group + n * batch + y * row + x * column;
  }
  bool operator==(const Strides&) const = default;
};

enum class LayerKind : std::uint8_t {
  kDense,
  kDiagonal,  // Block-diagonal (depthwise): D outputs read the same D inputs, so c runs over D rows of weights.
  kCopy,      // No weights and one tap: Q(input) takes the place of the products.
};

// The granularity of Q's scale: the whole layer, the channels of the widest store, D channels, or one channel.
enum class Scaling : std::uint8_t { kUniform, kPerLine, kPerBlock, kPerChannel };

// What the normaliser makes of the sums before Q. The last two work on all the channels of a pixel.
enum class StoreFunction : std::uint8_t { kNone, kGelu, kSoftmax, kLayerNorm };

// A max pool over square windows of the sums. Its padding counts as zero.
struct Pool {
  LayerAxis rows;
  LayerAxis columns;
};

struct Layer {
  LayerKind kind = LayerKind::kDense;
  std::int64_t groups = 1;
  std::int64_t batch = 1;
  LayerAxis rows;
  LayerAxis columns;
  std::int64_t inputs = 1;  // Channels of one group.
  std::int64_t outputs = 1;

  Strides input;
  Strides weights;
  Strides output;
  std::optional<Strides> addend;
  std::optional<Pool> pool;
  Scaling scaling = Scaling::kUniform;
  bool has_bias = false;
  bool has_table = false;
  bool pads_with_value = false;  // Instead of zero.
  bool is_paired = false;  // The input has two rows, and the second is a tensor of its own, at `Operands::addend`.
  // For int8 hardware. The strides of such a tensor count int32 elements.
  bool stores_sums = false;  // The output is the int32 sums: no scale, ReLU, table or pool.
  bool adds_sums = false;    // The addend is int32, and is not scaled.
  // For a pointwise layer with uniform scaling, and no ReLU or table.
  StoreFunction function = StoreFunction::kNone;
  // For a dense, pointwise layer, and at most one of them. The `column` stride is then that of the input channels, or
  // of the weights' output channels, and the other axis of the matrix is contiguous.
  bool transposes_input = false;
  bool transposes_weights = false;

  std::int64_t output_rows() const { return pool ? pool->rows.output : rows.output; }
  std::int64_t output_columns() const { return pool ? pool->columns.output : columns.output; }
  // Each pixel is computed from the same pixel of the input alone.
  bool is_pointwise() const;
  bool normalises() const { return function == StoreFunction::kSoftmax || function == StoreFunction::kLayerNorm; }
  std::int64_t output_bytes(const emulator::Hardware& hardware) const {
    return stores_sums ? emulator::kSumBytes : hardware.element_bytes();
  }
  std::int64_t addend_bytes(const emulator::Hardware& hardware) const {
    return adds_sums ? emulator::kSumBytes : hardware.element_bytes();
  }
  // The rows of weights under one tap.
  std::int64_t depth(const emulator::Hardware& hardware) const;
  // The channels that share each of Operands::store_scales, or zero if all do or none is used.
  std::int64_t channels_per_scale(const emulator::Hardware& hardware) const;
};

// The integers with which the normaliser approximates erf and exp (see accelerator/emulator/normaliser.h).
struct FunctionConstants {
  std::int32_t b = 0;
  std::int32_t c = 0;
  std::int32_t ln2 = 0;
  std::int32_t inverse_ln2 = 0;
};

// The addresses and scales of one launch of a layer. Unused addresses are zero.
struct Operands {
  std::uint64_t input = 0;  // A line before it must be readable, and not written by the layer.
  std::uint64_t weights = 0;
  std::uint64_t addend = 0;
  std::uint64_t output = 0;
  std::uint64_t bias = 0;            // An accumulator value for each group and channel.
  std::uint64_t channel_scales = 0;  // A ColumnScale for each.
  std::uint64_t table = 0;
  std::uint64_t padding = 0;  // The padding value, repeated to fill the widest load.
  float input_scale = 1;      // Of a copy, or of a layer with a function.
  float addend_scale = 1;
  std::vector<float> store_scales{1};  // One, or one for each line or block of each group's channels.
  bool relu = false;
  FunctionConstants constants;
};

// The channels of the widest load or store.
inline std::int64_t line_channels(const emulator::Hardware& hardware) {
  return hardware.max_columns(hardware.element_bytes());
}

// The same layer with as few axes as possible, and without the strides that do not matter.
Layer simplified(Layer layer);

// Logs store the hash of this text, so it may never change.
std::string to_text(const Layer& layer);

Workload workload_of(const Layer& l);

}  // namespace tilewright
