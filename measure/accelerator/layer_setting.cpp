#include "measure/accelerator/layer_setting.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "measure/worker/accelerator/emulation.h"
#include "schedules/accelerator/layer_space.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Replaces a pixel's sums by the integers that Q gets, and returns the factor of Q's scale. None may pass 32 bits.
float apply_function(StoreFunction function, const FunctionConstants& constants, std::span<std::int64_t> sums) {
  const auto [b, c, ln2, inverse_ln2] = constants;
  const auto total = [&] { return std::ranges::fold_left(sums, std::int64_t{0}, std::plus{}); };
  const auto square = [](std::int64_t x) { return x * x; };
  if (function == StoreFunction::kGelu) {
    for (std::int64_t& x : sums) {
      const std::int64_t tail = square(std::max<std::int64_t>(-b - std::abs(x), 0));
      x *= x < 0 ? -tail : tail + 2 * std::int64_t{c};
    }
    return 1;
  }
  if (function == StoreFunction::kSoftmax) {
    for (const std::int64_t largest = std::ranges::max(sums); std::int64_t& x : sums) {
      const std::int64_t halvings = std::min<std::int64_t>((largest - x) * inverse_ln2 / 65536, 32);
      x = halvings == 32 ? 0 : (square(x - largest + halvings * ln2 + b) + c) >> halvings;
    }
    return 127 / static_cast<float>(total());
  }
  std::int64_t squares = 0;
  for (const std::int64_t mean = total() / std::ssize(sums); std::int64_t& x : sums) squares += square(x -= mean);
  const std::int64_t variance = squares / std::ssize(sums);
  return 1 / static_cast<float>(std::max(std::floor(std::sqrt(variance)), 1.0));
}

// Constants under which sums of this deviation reach every part of the function, and a scale for its results.
void set_function(const Layer& layer, double deviation, Operands& operands) {
  const auto size = static_cast<std::int32_t>(deviation);
  if (layer.function == StoreFunction::kGelu) {
    const std::int32_t b = std::min(size, 250);
    operands.constants = {.b = -b, .c = -b * b};
    operands.store_scales = {static_cast<float>(-30 / deviation / b / b)};
  } else if (layer.function == StoreFunction::kSoftmax) {
    operands.constants = {.b = 250, .c = 32'000, .ln2 = 128, .inverse_ln2 = 512};
    operands.store_scales = {1 + static_cast<float>(layer.outputs) / 64};
  } else {
    operands.store_scales = {40};
  }
}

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
    if (layer_.function != StoreFunction::kNone) return normalised(g, n, y, x)[k];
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

  double input(std::int64_t g, std::int64_t n, std::int64_t y, std::int64_t x, std::int64_t c) const {
    if (y < 0 || y >= layer_.rows.input || x < 0 || x >= layer_.columns.input)
      return loaded(layer_.pads_with_value ? element(operands_.padding, 0) : 0);
    const std::int64_t at = layer_.transposes_input ? layer_.input.at(g, n, y, c) + x : layer_.input.at(g, n, y, x) + c;
    return loaded(element(layer_.is_paired && y == 1 ? operands_.addend : operands_.input, at));
  }

  double loaded(double value) const {
    const bool is_scaled = layer_.kind == LayerKind::kCopy || layer_.function != StoreFunction::kNone;
    return is_scaled ? scaled(value, operands_.input_scale) : value;
  }

  double weight(std::int64_t g, std::int64_t row, std::int64_t k) const {
    return element(operands_.weights, layer_.transposes_weights ? layer_.weights.at(g, 0, 0, k) + row
                                                                : layer_.weights.at(g, 0, 0, row) + k);
  }

  double sum(std::int64_t g, std::int64_t n, std::int64_t y, std::int64_t x, std::int64_t k) const {
    const std::int64_t channel = g * layer_.outputs + k;
    double total = 0;
    if (layer_.has_bias)
      total = is_quantised_ ? static_cast<double>(read<std::int32_t>(operands_.bias, channel))
                            : read<float>(operands_.bias, channel);
    if (layer_.addend) {
      const std::int64_t at = layer_.addend->at(g, n, y, x) + k;
      total += layer_.adds_sums ? read<std::int32_t>(operands_.addend, at)
                                : scaled(element(operands_.addend, at), operands_.addend_scale);
    }
    const std::int64_t depth = layer_.depth(hardware_);
    const std::int64_t first = layer_.kind == LayerKind::kDiagonal ? k / hardware_.dim * hardware_.dim : 0;
    for (std::int64_t tap = 0; tap < layer_.rows.taps * layer_.columns.taps; ++tap) {
      const std::int64_t row = layer_.rows.position(y, tap / layer_.columns.taps);
      const std::int64_t column = layer_.columns.position(x, tap % layer_.columns.taps);
      if (layer_.kind == LayerKind::kCopy) total += input(g, n, row, column, k);
      for (std::int64_t c = 0; c < std::min(depth, layer_.inputs - first); ++c)
        total += input(g, n, row, column, first + c) * weight(g, tap * depth + c, k);
    }
    return total;
  }

  const std::vector<double>& normalised(std::int64_t g, std::int64_t n, std::int64_t y, std::int64_t x) const {
    std::vector<double>& values = pixels_[{g, n, y, x}];
    if (!values.empty()) return values;
    std::vector<std::int64_t> sums;
    for (std::int64_t k = 0; k < layer_.outputs; ++k) sums.push_back(std::llrint(sum(g, n, y, x, k)));
    const float scale = apply_function(layer_.function, operands_.constants, sums) * operands_.store_scales.front();
    for (const std::int64_t value : sums) values.push_back(scaled(static_cast<double>(value), scale));
    return values;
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
  mutable std::map<std::array<std::int64_t, 4>, std::vector<double>> pixels_;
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
  // The normaliser squares its sums, so theirs must be small.
  const bool has_function = layer.function != StoreFunction::kNone;
  operands.input_scale = has_function ? 0.008F : 0.75F;
  const double deviation = terms > 0 ? (has_function ? 0.7 : 74) * 74 * std::sqrt(terms) : 74;
  const auto scale = [&] { return static_cast<float>(is_quantised ? (30 + 20 * rng.uniform()) / deviation : 0.5); };
  std::ranges::generate(operands.store_scales, scale);
  if (has_function) set_function(layer, deviation, operands);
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
    const auto small_sum = [&] { return static_cast<std::int32_t>((rng.uniform() - 0.5) * deviation); };
    fill(operands.bias, channels, small_sum);
    if (layer.adds_sums)
      fill(operands.addend, (table_bytes - static_cast<std::int64_t>(operands.addend)) / emulator::kSumBytes,
           small_sum);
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
