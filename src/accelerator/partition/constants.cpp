#include "accelerator/partition/constants.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "accelerator/emulator/instruction.h"
#include "accelerator/partition/noise.h"
#include "accelerator/partition/rules.h"
#include "runtime/os/parallel.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

constexpr double kLargestBias = 1 << 30;

template <typename T>
std::span<T> elements_of(std::span<std::byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

std::int8_t saturated(double steps) {
  return std::isnan(steps) ? std::int8_t{0} : static_cast<std::int8_t>(std::clamp(std::rint(steps), -128.0, 127.0));
}

// A scale for each block forces narrow stores, whose cost overlaps with the multiplies only if there are several taps.
Scaling scaling_for(const Lowering& lowering, const Layer& layer) {
  if (!lowering.is_quantised()) return Scaling::kUniform;
  if (lowering.hardware.extensions) return Scaling::kPerChannel;
  return layer.rows.taps * layer.columns.taps > 1 ? Scaling::kPerBlock : Scaling::kPerLine;
}

// Adaptive rounding. Neighbouring pixels are correlated, so the rounding errors of a kernel's taps matter mostly
// through their sum. Flipping the taps that are nearest to a tie brings that sum within 0.5.
void round_kernel(std::span<const double> exact, std::span<double> rounded) {
  double excess = 0;
  for (std::size_t tap = 0; tap < exact.size(); ++tap) excess += (rounded[tap] = saturated(exact[tap])) - exact[tap];
  for (std::size_t flips = 0; flips < exact.size() && std::abs(excess) > 0.501; ++flips) {
    const double step = std::copysign(1, excess);
    const std::size_t tap = std::ranges::max(std::views::iota(0UZ, exact.size()), {},
                                             [&](std::size_t i) { return step * (rounded[i] - exact[i]); });
    rounded[tap] = saturated(rounded[tap] - step);
    excess -= step;
  }
}

// Gives each run of channels that share a scale the largest of theirs.
void share(std::span<double> scales, std::int64_t group, std::int64_t sharing) {
  for (std::int64_t first = 0, count = 0; first < std::ssize(scales); first += count) {
    count = std::min(sharing, group - first % group);
    std::ranges::fill(scales.subspan(first, count), std::ranges::max(scales.subspan(first, count)));
  }
}

std::vector<double> listed_scales(const Network& network, const ModelNode& node, int axis, std::int64_t count) {
  const DType type = network.type(node.inputs[0]);
  if (type != DType::kInt8 && type != DType::kUInt8) refuse("its weights are ", name_of(type), ", and not of 8 bits");
  const std::int64_t middle = type == DType::kUInt8 ? 128 : 0;
  const Array zeros = input_of(node, 2) < 0 ? Array(type, {1}) : network.constant(node.inputs[2]);
  for (std::int64_t i = 0; i < zeros.size(); ++i) {
    if (zeros.integer_at(i) != middle)
      refuse("its ", name_of(type), " weights have the zero point ", zeros.integer_at(i), ", and not ", middle);
  }
  const Array& scales = network.constant(node.inputs[1]);
  const std::int64_t own_axis =
      floor_mod(attribute<std::int64_t>(node, "axis", 1), std::ssize(network.dims(node.inputs[0])));
  if (scales.size() > 1 && (own_axis != axis || attribute<std::int64_t>(node, "block_size") > 0))
    refuse("the scales of its weights vary inside an output channel");
  std::vector<double> listed;
  for (std::int64_t channel = 0; channel < count; ++channel) {
    listed.push_back(scales.real_at(channel % scales.size()));
    if (!(listed.back() > 0)) refuse("its weights have the scale ", listed.back());
  }
  return listed;
}

float largest_weight(const Weights& weights, std::int64_t channel, std::int64_t rows) {
  float largest = 0;
  for (std::int64_t row = 0; row < rows; ++row) largest = std::max(largest, std::abs(weights.at(channel, row)));
  return largest;
}

std::vector<double> fitted_scales(const Lowering& lowering, const Layer& layer, const Weights& weights,
                                  const Affine& affine, double input_scale) {
  const std::int64_t rows = layer.rows.taps * layer.columns.taps * layer.depth(lowering.hardware);
  std::vector<double> scales;
  for (std::int64_t channel = 0; channel < layer.groups * layer.outputs; ++channel) {
    // The scale must be large enough that the quantised bias does not overflow the accumulator.
    scales.push_back(std::max({largest_weight(weights, channel, rows) * std::abs(affine.gains[channel]) / 127,
                               std::abs(affine.shifts[channel]) / input_scale / kLargestBias, 1e-20}));
  }
  share(scales, layer.outputs,
        layer.scaling == Scaling::kUniform ? layer.outputs
                                           : std::max<std::int64_t>(layer.channels_per_scale(lowering.hardware), 1));
  return scales;
}

std::int64_t position_of(const Layer& layer, std::int64_t channel, std::int64_t row) {
  return layer.weights.at(channel / layer.outputs, 0, 0, row) + channel % layer.outputs;
}

struct PackedChannel {
  double total = 0;  // The sum of its quantised weights.
  double lost = 0;   // The mean error that rounding leaves in a sum, in units of the weights' scale.
};

PackedChannel pack_channel(const Layer& layer, const emulator::Hardware& hardware, const Weights& weights,
                           std::int64_t channel, double steps_per_weight, std::span<std::int8_t> packed) {
  const std::int64_t depth = layer.depth(hardware);
  const std::int64_t first_input = input_channel(layer, hardware, channel, 0);
  const std::int64_t first = position_of(layer, channel, 0);
  std::vector<double> exact(layer.rows.taps * layer.columns.taps);
  std::vector<double> rounded(exact.size());
  PackedChannel result;
  for (std::int64_t c = 0; c < depth; ++c) {
    for (std::int64_t tap = 0; tap < std::ssize(exact); ++tap)
      exact[tap] = weights.at(channel, tap * depth + c) * steps_per_weight;
    round_kernel(exact, rounded);
    const double mean = first_input + c < std::ssize(weights.input_means) ? weights.input_means[first_input + c] : 0;
    for (std::int64_t tap = 0; tap < std::ssize(exact); ++tap) {
      packed[first + (tap * depth + c) * layer.weights.column] = static_cast<std::int8_t>(rounded[tap]);
      result.total += rounded[tap];
      result.lost += (exact[tap] - rounded[tap]) * mean;
    }
  }
  return result;
}

// Rows are padded so that none straddles more memory lines than it has to. Returns the bytes of all the weights.
std::int64_t lay_out_weights(Layer& layer, const emulator::Hardware& hardware) {
  const std::int64_t rows = layer.rows.taps * layer.columns.taps * layer.depth(hardware);
  const auto pitch = std::min<std::int64_t>(round_up(layer.outputs, line_channels(hardware)),
                                            std::bit_ceil<std::uint64_t>(layer.outputs));
  layer.weights = {.group = rows * pitch, .column = pitch};
  return layer.groups * layer.weights.group * hardware.element_bytes();
}

// For an input that is stored over these gains. The arguments must outlive the result.
Weights for_smoothed_input(const Weights& weights, std::span<const float> gains, const Layer& layer,
                           const emulator::Hardware& hardware) {
  Weights adapted = weights;
  if (gains.empty()) return adapted;
  adapted.at = [&, gains](std::int64_t channel, std::int64_t row) {
    const std::int64_t input = input_channel(layer, hardware, channel, row);
    return input < std::ssize(gains) ? weights.at(channel, row) * gains[input] : 0;
  };
  for (const auto& [mean, gain] : std::views::zip(adapted.input_means, gains)) mean /= gain;
  return adapted;
}

}  // namespace

std::int64_t input_channel(const Layer& layer, const emulator::Hardware& hardware, std::int64_t channel,
                           std::int64_t row) {
  const std::int64_t depth = layer.depth(hardware);
  return channel / (layer.kind == LayerKind::kDiagonal ? depth : layer.outputs) * depth + row % depth;
}

std::vector<float> means_of(const Lowering& lowering, std::int64_t channels) {
  const OffloadOptions& options = lowering.options;
  const auto chosen = options.choices.find(site_of(lowering.network, lowering.node()));
  const auto calibrated = options.scales.means.find(lowering.network.graph()[lowering.node().inputs[0]].name);
  std::vector<float> means = chosen != options.choices.end()            ? chosen->second.channels.means
                             : calibrated != options.scales.means.end() ? calibrated->second
                                                                        : std::vector<float>{};
  return std::ssize(means) == channels ? means : std::vector<float>{};
}

std::vector<float> given_scales(const Lowering& lowering, TensorId weights, int axis, std::int64_t count,
                                std::int64_t group) {
  const Network& network = lowering.network;
  const ModelNode* node = network.maker(weights);
  if (is_a(node, "Transpose") && network.dims(weights).size() == 2 && attribute<Dims>(*node, "perm") != Dims{0, 1})
    return given_scales(lowering, node->inputs[0], 1 - axis, count, group);
  if (!lowering.is_quantised() || !is_a(node, "DequantizeLinear")) return {};
  try {
    const std::vector<double> listed = listed_scales(network, *node, axis, count);
    std::vector<double> shared = listed;
    const std::int64_t sharing = lowering.hardware.extensions ? 1 : line_channels(lowering.hardware);
    share(shared, group, sharing);
    if (shared == listed) return {listed.begin(), listed.end()};
    refuse("its weights have a scale for each channel, and ", lowering.hardware.name, " has one for each ", sharing);
  } catch (Refusal& refusal) {
    if (lowering.options.requantise) return {};
    refusal.fix = say("add ", Term::kRequantise, ", which rounds the weights again");
    throw;
  }
}

void add_weights(Lowering& lowering, Draft& draft, const Weights& given, const Quantisation& input,
                 const std::optional<Affine>& fused) {
  const emulator::Hardware& hardware = lowering.hardware;
  Layer& layer = draft.layer;
  const std::int64_t channels = layer.groups * layer.outputs;
  const std::int64_t rows = layer.rows.taps * layer.columns.taps * layer.depth(hardware);
  const std::int64_t bytes = lay_out_weights(layer, hardware);
  const std::span<const float> gains = lowering.gains_of(input);
  const Weights weights = for_smoothed_input(given, gains, layer, hardware);
  if (rule_for(lowering.node())->work == Work::kProducts)
    lowering.report(gains.empty() ? kPlainPrecision : kSmoothedPrecision,
                    product_noise(lowering, layer, given, {.input_step = input.scale, .gains = gains}));

  Affine affine = fused.value_or(Affine::identity(channels));
  for (std::size_t channel = 0; channel < weights.bias.size(); ++channel)
    affine.shifts[channel] += affine.gains[channel] * weights.bias[channel];
  if (lowering.is_quantised()) draft.sums.units.resize(channels, 1);
  if (fused || !weights.bias.empty() || input.zero != 0) draft.sums.offsets = affine.shifts;
  if (input.zero != 0) pad_with(lowering, draft, input.zero);

  layer.scaling = scaling_for(lowering, layer);
  if (layer.groups == 1 && layer.outputs <= layer.channels_per_scale(hardware)) layer.scaling = Scaling::kUniform;

  const auto pack_floats = [&](std::span<std::byte> packed) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      for (std::int64_t row = 0; row < rows; ++row)
        elements_of<float>(packed)[position_of(layer, channel, row)] =
            static_cast<float>(weights.at(channel, row) * affine.gains[channel]);
    }
  };
  const auto pack_steps = [&](std::span<std::byte> packed) {
    const std::vector<double> scales = weights.scales.empty()
                                           ? fitted_scales(lowering, layer, weights, affine, input.scale)
                                           : std::vector<double>(std::from_range, weights.scales);
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const auto [total, lost] = pack_channel(
          layer, hardware, weights, channel, affine.gains[channel] / scales[channel], elements_of<std::int8_t>(packed));
      const double unit = draft.sums.units[channel] = input.scale * scales[channel];
      if (!draft.sums.offsets.empty())
        draft.sums.offsets[channel] += lost * scales[channel] - input.zero * total * unit;
    }
  };
  draft.operands.weights =
      lowering.is_quantised() ? lowering.add_constant(bytes, pack_steps) : lowering.add_constant(bytes, pack_floats);
}

WideWeights add_wide_weights(Lowering& lowering, Layer& layer, const Weights& weights, bool splits) {
  const emulator::Hardware& hardware = lowering.hardware;
  const std::int64_t channels = layer.groups * layer.outputs;
  const std::int64_t rows = layer.rows.taps * layer.columns.taps * layer.depth(hardware);
  const std::int64_t bytes = lay_out_weights(layer, hardware);
  WideWeights wide{.scales = std::vector<float>(channels, 1), .totals = std::vector<float>(channels)};
  wide.biases.assign_range(weights.bias);
  wide.biases.resize(channels);
  std::vector<std::int8_t> low;
  wide.high = lowering.add_constant(bytes, [&](std::span<std::byte> packed) {
    const std::span<std::int8_t> high = elements_of<std::int8_t>(packed);
    low.resize(splits ? bytes : 0);
    parallel_for(channels, [&](std::size_t number) {
      const auto channel = static_cast<std::int64_t>(number);
      const double scale = wide.scales[channel] = std::max(largest_weight(weights, channel, rows) / 127, 1e-20F);
      auto [total, lost] = pack_channel(layer, hardware, weights, channel, 1 / scale, high);
      for (std::int64_t row = 0; splits && row < rows; ++row) {
        const std::int64_t position = position_of(layer, channel, row);
        low[position] = saturated((weights.at(channel, row) / scale - high[position]) * kLowWeightSteps);
        total += low[position] / double{kLowWeightSteps};
      }
      wide.totals[channel] = static_cast<float>(total);
      if (!splits) wide.biases[channel] += static_cast<float>(lost * scale);
    });
  });
  const auto copy_low = [&](std::span<std::byte> packed) {
    std::ranges::copy(low, elements_of<std::int8_t>(packed).begin());
  };
  if (splits) wide.low = lowering.add_constant(bytes, copy_low);
  return wide;
}

void pad_with(Lowering& lowering, Draft& draft, double element) {
  draft.layer.pads_with_value = true;
  draft.operands.padding = lowering.add_constant(
      line_channels(lowering.hardware) * lowering.hardware.element_bytes(), [&](std::span<std::byte> bytes) {
        if (lowering.is_quantised()) {
          std::ranges::fill(elements_of<std::int8_t>(bytes), saturated(element));
        } else {
          std::ranges::fill(elements_of<float>(bytes), static_cast<float>(element));
        }
      });
}

// Without extensions a store has no zero point, so it is folded into the bias, rounded to the accumulator's scale.
void Lowering::add_store_constants(Draft& draft, const Epilogue& epilogue) {
  auto& [layer, operands, sums] = draft;
  const Quantisation& stored = epilogue.stored;
  const std::int64_t channels = layer.groups * layer.outputs;
  const auto unit = [&](std::int64_t channel) { return sums.units[channel % std::ssize(sums.units)]; };
  const auto scale = [&](std::int64_t channel) { return static_cast<float>(unit(channel) / stored.scale); };

  if (layer.scaling == Scaling::kPerChannel || (has_tables() && stored.zero != 0)) {
    layer.scaling = Scaling::kPerChannel;
    operands.channel_scales = add_constant(channels * sizeof(emulator::ColumnScale), [&](std::span<std::byte> bytes) {
      for (std::int64_t channel = 0; channel < channels; ++channel)
        elements_of<emulator::ColumnScale>(bytes)[channel] = {scale(channel), stored.zero};
    });
  } else if (const std::int64_t sharing = layer.channels_per_scale(hardware); sharing > 0) {
    operands.store_scales.clear();
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      if (channel % layer.outputs % sharing == 0) operands.store_scales.push_back(scale(channel));
    }
  } else {
    operands.store_scales = {scale(0)};
  }

  const double carried_zero = has_tables() ? 0 : static_cast<double>(stored.zero) * stored.scale;
  layer.has_bias = !sums.offsets.empty() || carried_zero != 0;
  const auto fill_bias = [&](std::span<std::byte> bytes) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const double offset = sums.offsets.empty() ? 0 : sums.offsets[channel % std::ssize(sums.offsets)];
      const double steps = (offset + carried_zero) / unit(channel);
      if (is_quantised()) {
        elements_of<std::int32_t>(bytes)[channel] =
            static_cast<std::int32_t>(std::lrint(std::clamp(steps, -1.5 * kLargestBias, 1.5 * kLargestBias)));
      } else {
        elements_of<float>(bytes)[channel] = static_cast<float>(steps);
      }
    }
  };
  if (layer.has_bias) operands.bias = add_constant(channels * emulator::kSumBytes, fill_bias);

  operands.relu = epilogue.relu && stored.zero == 0;
  if (epilogue.pool) layer.pool = epilogue.pool;
  layer.has_table = epilogue.table.has_value();
  const auto fill_table = [&](std::span<std::byte> bytes) {
    const Stage formula = network.formula(epilogue.table->result, epilogue.table->source).value();
    const Shape entries{emulator::kLutBytes};
    Expr input = cast(DType::kFloat32, axes_of(entries)[0] - 128 - stored.zero) * stored.scale;
    const Expr body = formula.at(Exprs(formula.shape.size(), 0));
    const Array values =
        network.evaluate({entries, with_loads(body, epilogue.table->source, [&](const Exprs&) { return input; })});
    for (std::int64_t entry = 0; entry < emulator::kLutBytes; ++entry) {
      elements_of<std::int8_t>(bytes)[entry] =
          saturated(std::rint(values.real_at(entry) / epilogue.quantisation.scale) + epilogue.quantisation.zero);
    }
  };
  if (layer.has_table) operands.table = add_constant(emulator::kLutBytes, fill_table);
}

}  // namespace tilewright::accelerator
