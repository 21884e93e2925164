#include "measure/accelerator/layer_setting.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "measure/worker/accelerator/emulation.h"
#include "schedules/accelerator/layer_space.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// The formula of accelerator/partition/layer.h. It shares nothing with the schedules or the emulator.
class Reference {
 public:
  Reference(const Layer& layer, const LayerSetting& setting)
      : layer_(layer),
        operands_(setting.operands),
        hardware_(emulator::hardware_from_words(setting.emulation.hardware).value()),
        is_quantised_(hardware_.element == emulator::Element::kInt8),
        memory_(initial_memory(setting.emulation)) {}

  double output(std::int64_t g, std::int64_t n, std::int64_t y, std::int64_t x, std::int64_t k) const {
    if (layer_.stores_sums) return sum(g, n, y, x, k);
    if (!layer_.pool) return stored(g, n, y, x, k);
    const auto& [rows, columns] = *layer_.pool;
    double largest = -HUGE_VAL;
    for (std::int64_t tap = 0; tap < rows.taps * columns.taps; ++tap) {
      const std::int64_t row = rows.position(y, tap / columns.taps);
      const std::int64_t column = columns.position(x, tap % columns.taps);
      const bool is_inside = row >= 0 && row < rows.input && column >= 0 && column < columns.input;
      largest = std::max(largest, is_inside ? stored(g, n, row, column, k) : 0);
    }
    return largest;
  }

 private:
  template <typename T>
  T read(std::uint64_t address, std::int64_t index) const {
    T value{};
    std::memcpy(&value, &memory_[address + index * sizeof(T)], sizeof(T));
    return value;
  }

  double element(std::uint64_t address, std::int64_t index) const {
    return is_quantised_ ? static_cast<float>(read<std::int8_t>(address, index)) : read<float>(address, index);
  }

  double scaled(double value, float scale, std::int32_t zero = 0) const {
    const double product = static_cast<float>(value) * scale;
    return is_quantised_ ? std::clamp(std::nearbyint(product) + zero, -128.0, 127.0) : product;
  }

  double sum(std::int64_t g, std::int64_t n, std::int64_t y, std::int64_t x, std::int64_t k) const {
    const std::int64_t channel = g * layer_.outputs + k;
    double total = 0;
    if (layer_.has_bias)
      total = is_quantised_ ? static_cast<double>(read<std::int32_t>(operands_.bias, channel))
                            : read<float>(operands_.bias, channel);
    if (layer_.addend)
      total += scaled(element(operands_.addend, layer_.addend->at(g, n, y, x) + k), operands_.addend_scale);
    const std::int64_t depth = layer_.depth(hardware_);
    const std::int64_t first = layer_.kind == LayerKind::kDiagonal ? k / hardware_.dim * hardware_.dim : 0;
    for (std::int64_t tap = 0; tap < layer_.rows.taps * layer_.columns.taps; ++tap) {
      const std::int64_t row = layer_.rows.position(y, tap / layer_.columns.taps);
      const std::int64_t column = layer_.columns.position(x, tap % layer_.columns.taps);
      const bool is_inside = row >= 0 && row < layer_.rows.input && column >= 0 && column < layer_.columns.input;
      const auto input = [&](std::int64_t c) {
        if (is_inside)
          return element(layer_.is_paired && row == 1 ? operands_.addend : operands_.input,
                         layer_.input.at(g, n, row, column) + c);
        return layer_.pads_with_value ? element(operands_.padding, 0) : 0;
      };
      if (layer_.kind == LayerKind::kCopy) total += scaled(input(k), operands_.input_scale);
      for (std::int64_t c = 0; c < std::min(depth, layer_.inputs - first); ++c)
        total += input(first + c) * element(operands_.weights, layer_.weights.at(g, 0, 0, tap * depth + c) + k);
    }
    return total;
  }

  double stored(std::int64_t g, std::int64_t n, std::int64_t y, std::int64_t x, std::int64_t k) const {
    const std::int64_t sharing = layer_.channels_per_scale(hardware_);
    emulator::ColumnScale q{operands_.store_scales.front()};
    if (sharing > 0) q.scale = operands_.store_scales[g * ceil_div(layer_.outputs, sharing) + k / sharing];
    if (layer_.scaling == Scaling::kPerChannel)
      q = read<emulator::ColumnScale>(operands_.channel_scales, g * layer_.outputs + k);
    double value = scaled(sum(g, n, y, x, k), q.scale, q.zero_point);
    if (operands_.relu) value = std::max(value, 0.0);
    return layer_.has_table ? element(operands_.table, std::lrint(value) + 128) : value;
  }

  const Layer& layer_;
  const Operands& operands_;
  emulator::Hardware hardware_;
  bool is_quantised_;
  Bytes memory_;
};

template <typename T>
void append(Bytes& bytes, T value) {
  bytes.append_range(std::as_bytes(std::span(&value, 1)));
}

}  // namespace

LayerSetting layer_setting(const Layer& layer, const emulator::Hardware& hardware, std::uint64_t seed) {
  auto [operands, table_bytes, bytes] = arena_for(layer, hardware);
  const bool is_quantised = hardware.element == emulator::Element::kInt8;
  Rng rng(seed);
  // A random byte has a deviation of 74.
  const auto terms = static_cast<double>(layer.rows.taps * layer.columns.taps * layer.depth(hardware));
  const double deviation = terms > 0 ? 74 * 74 * std::sqrt(terms) : 74;
  const auto scale = [&] { return static_cast<float>(is_quantised ? (30 + 20 * rng.uniform()) / deviation : 0.5); };
  std::ranges::generate(operands.store_scales, scale);
  operands.input_scale = 0.75F;
  operands.addend_scale = 0.5F;

  Bytes tables(table_bytes);
  const auto fill = [&](std::uint64_t address, std::int64_t count, const auto& draw) {
    for (std::int64_t i = 0; i < count && address != 0; ++i) {
      const auto value = draw();
      std::memcpy(&tables[address + i * sizeof value], &value, sizeof value);
    }
  };
  const std::int64_t channels = layer.groups * layer.outputs;
  if (is_quantised) {
    fill(operands.bias, channels, [&] { return static_cast<std::int32_t>((rng.uniform() - 0.5) * deviation); });
    fill(operands.padding, line_channels(hardware), [] { return std::int8_t{-37}; });
  } else {
    fill(operands.bias, channels, [&] { return static_cast<float>(rng.between(-9, 9)); });
    fill(operands.padding, line_channels(hardware), [] { return -2.0F; });
  }
  fill(operands.channel_scales, channels,
       [&] { return emulator::ColumnScale{scale(), static_cast<std::int32_t>(rng.between(-20, 20))}; });
  fill(operands.table, emulator::kLutBytes, [&] { return static_cast<std::int8_t>(rng.next()); });
  return {{emulator::to_words(hardware), bytes, std::move(tables), seed}, std::move(operands)};
}

Probes layer_probes(const Layer& layer, const LayerSetting& setting, std::int64_t most) {
  const Reference reference(layer, setting);
  const emulator::Hardware hardware = emulator::hardware_from_words(setting.emulation.hardware).value();
  const std::int64_t bytes = layer.output_bytes(hardware);
  const std::array extents{layer.groups, layer.batch, layer.output_rows(), layer.output_columns(), layer.outputs};
  const std::int64_t total = std::ranges::fold_left(extents, std::int64_t{1}, std::multiplies{});
  Rng rng(setting.emulation.seed);
  Probes probes;
  for (std::int64_t i = 0; i < std::min(total, most); ++i) {
    const bool is_corner = total > most && i < 1 << extents.size();
    std::int64_t rest = total > most ? rng.between(0, total - 1) : i;
    auto at = extents;
    for (std::size_t axis = 0; axis < at.size(); ++axis)
      at[axis] =
          is_corner ? (i >> axis & 1) * (extents[axis] - 1) : std::exchange(rest, rest / extents[axis]) % extents[axis];
    const auto [g, n, y, x, k] = at;
    // A probe is one element of the hardware's, so an int32 sum takes four.
    for (std::int64_t part = 0; part < bytes; part += hardware.element_bytes())
      probes.offsets.push_back(setting.operands.output + (layer.output.at(g, n, y, x) + k) * bytes + part);
    const double value = reference.output(g, n, y, x, k);
    if (layer.stores_sums) {
      append(probes.values, static_cast<std::int32_t>(std::llrint(value)));
    } else {
      bytes == 1 ? append(probes.values, static_cast<std::int8_t>(value))
                 : append(probes.values, static_cast<float>(value));
    }
  }
  return probes;
}

}  // namespace tilewright
