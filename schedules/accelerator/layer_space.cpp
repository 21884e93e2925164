#include "schedules/accelerator/layer_space.h"

#include <algorithm>

#include "schedules/accelerator/emitter.h"
#include "schedules/accelerator/estimate.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace tilewright {
namespace {

using namespace accelerator;

constexpr std::size_t kMostDrawsPerSample = 48;

// Samples and mutates the tilings of one layer.
class Drawer {
 public:
  Drawer(const Layer& layer, const Hardware& hardware, Rng& rng) : layer_(layer), hardware_(hardware), rng_(rng) {}

  // Each decision is biased towards what usually wins, but can take any value.
  Tiling draw() {
    const std::int64_t line = line_channels(hardware_) / hardware_.dim;
    Tiling tiling{.output_order = rng_.between(0, 23),
                  .reduction_order = rng_.between(0, 5),
                  .outputs_first = rng_.between(0, 1),
                  .keep_input = rng_.between(kKeepTile, kKeepAll),
                  .keep_weights = rng_.between(kKeepTile, kKeepAll),
                  .input_width = line,
                  .weight_width = line,
                  .store_width = rng_.chance(0.7) ? line : 1,
                  .banks_apart = 1,
                  .tight = 1,
                  .short_first = 1,
                  .packed = rng_.chance(0.8) ? 1 : 0};
    if (rng_.chance(0.4)) tiling.input_buffers = 1;
    if (rng_.chance(0.4)) tiling.weight_buffers = 1;
    for (const Decision& decision : decisions()) {
      if (rng_.chance(0.08)) tiling.*decision.member = rng_.between(decision.least, decision.most_on(hardware_));
    }
    drop_impossible(tiling);
    const PerLoop extents = extents_of(layer_, tiling);
    for (const TileLoop loop : kTileLoops) {
      const double whole = loop == kKernelRows || loop == kKernelColumns ? 0.85 : 0.25;
      tiling.sizes[loop] = rng_.chance(whole) ? extents[loop] : rng_.pick(sizes_for(loop, extents[loop]));
    }
    // With one kernel column in a tile, the lines of a narrow image lie end to end and share their multiplies.
    if (2 * layer_.columns.output <= hardware_.dim && rng_.chance(0.5)) tiling.sizes[kKernelColumns] = 1;
    return tiling;
  }

  // One mutation. Returns the loop whose tile size it changed, if any.
  std::optional<TileLoop> turn(Tiling& tiling) {
    const PerLoop extents = extents_of(layer_, tiling);
    const TileLoop loop = rng_.pick(kTileLoops);
    if (extents[loop] == 1 || rng_.chance(0.1)) {
      const Decision decision = rng_.pick(decisions());
      tiling.*decision.member = rng_.between(decision.least, decision.most_on(hardware_));
      return std::nullopt;
    }
    std::vector<std::int64_t> others = sizes_for(loop, extents[loop]);
    if (others.size() > 1) std::erase(others, tiling.sizes[loop]);
    const auto above = std::ranges::lower_bound(others, tiling.sizes[loop]) - others.begin();
    const auto nearby = std::clamp<std::int64_t>(above + rng_.between(-2, 1), 0, std::ssize(others) - 1);
    tiling.sizes[loop] = rng_.chance(0.7) ? others[nearby] : rng_.pick(others);
    return loop;
  }

  // Shrinks tiles, but not along `spared`, until they fit.
  std::optional<Tiling> fitted(Tiling tiling, std::optional<TileLoop> spared = {}) {
    constexpr int kAttempts = 96;
    drop_impossible(tiling);
    for (int attempt = 1; attempt <= kAttempts; ++attempt) {
      const TilePlan plan(layer_, tiling, hardware_);
      tiling = plan.tiling;
      if (plan.misfit().empty()) return tiling;
      // Shrinking tiles does not shrink an operand that stays resident, so its residency is reduced too.
      if (attempt % 24 == 0) {
        std::int64_t& keep = plan.input.count * plan.input.rows > plan.weights.count * plan.weights.rows
                                 ? tiling.keep_input
                                 : tiling.keep_weights;
        keep = std::min<std::int64_t>(keep, kKeepTile);
      }
      const bool sums_overflow = tiling.sum_buffers * plan.sum_rows > hardware_.accumulator_rows();
      const TileLoop loop = kTileLoops[rng_.below(sums_overflow ? kOutputs + 1 : kTileLoops.size())];
      if (loop == spared || ((loop == kKernelRows || loop == kKernelColumns) && rng_.chance(0.8))) continue;
      const std::vector<std::int64_t> sizes = sizes_for(loop, plan.extents[loop]);
      const auto below = std::ranges::lower_bound(sizes, tiling.sizes[loop]) - sizes.begin();
      tiling.sizes[loop] = sizes[std::max<std::int64_t>(below - 1 - rng_.between(0, below / 3), 0)];
    }
    return std::nullopt;
  }

 private:
  void drop_impossible(Tiling& tiling) const {
    if (!can_pack(layer_, hardware_)) tiling.packed = 0;
    if (layer_.pool || layer_.scaling == Scaling::kPerBlock) tiling.store_width = 1;
  }

  // Ascending: those that split the extent evenly, and for channels and columns whole blocks and whole lines.
  std::vector<std::int64_t> sizes_for(TileLoop loop, std::int64_t extent) const {
    const bool is_channel = loop == kInputs || loop == kOutputs;
    std::vector<std::int64_t> sizes;
    for (std::int64_t parts = 1; parts <= extent; parts += 1 + parts / 8) {
      const std::int64_t even = ceil_div(extent, parts);
      if (is_channel) sizes.push_back(std::min(round_up(even, line_channels(hardware_)), extent));
      if (is_channel || loop == kColumns) sizes.push_back(std::min(round_up(even, hardware_.dim), extent));
      if (!is_channel && (loop != kColumns || parts <= 4 || 4 * even >= hardware_.dim)) sizes.push_back(even);
    }
    if (!is_channel && loop != kColumns) sizes.push_back(1);
    std::ranges::sort(sizes);
    sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
    return sizes;
  }

  const Layer& layer_;
  const Hardware& hardware_;
  Rng& rng_;
};

// The random tiling with the lowest estimate among `draws`, or the baseline if none fits.
Tiling best_of(std::size_t draws, const Layer& layer, const Hardware& hardware, Rng& rng) {
  Drawer drawer(layer, hardware, rng);
  std::optional<Tiling> best;
  double least = 0;
  for (std::size_t draw = 0; draw < draws; ++draw) {
    const std::optional<Tiling> tiling = drawer.fitted(drawer.draw());
    if (!tiling) continue;
    const double cycles = estimated_cycles(TilePlan(layer, *tiling, hardware));
    if (best && cycles >= least) continue;
    best = tiling;
    least = cycles;
  }
  return best ? *best : baseline_tiling(layer, hardware).value();
}

}  // namespace

std::optional<double> rough_cycles(const Layer& layer, const Hardware& hardware) {
  return baseline_tiling(layer, hardware).transform([&](const Tiling& tiling) {
    return estimated_cycles(TilePlan(layer, tiling, hardware));
  });
}

LayerArena arena_for(const Layer& layer, const Hardware& hardware) {
  LayerArena arena;
  const auto take = [&](std::int64_t bytes, std::int64_t skew = 0) {
    const std::int64_t address = round_up(arena.bytes, hardware.line_bytes) + 2 * hardware.line_bytes + skew;
    arena.bytes = address + bytes;
    return static_cast<std::uint64_t>(address);
  };
  const auto image = [&](const Strides& strides, std::int64_t rows, std::int64_t columns, std::int64_t channels,
                         std::int64_t bytes = 0) {
    if (bytes == 0) bytes = hardware.element_bytes();
    const std::int64_t elements = strides.at(layer.groups - 1, layer.batch - 1, rows - 1, columns - 1) + channels;
    return take(elements * bytes, strides.skew * bytes);
  };
  Operands& operands = arena.operands;
  const std::int64_t channels = layer.groups * layer.outputs;
  if (layer.has_bias) operands.bias = take(channels * emulator::kSumBytes);
  if (layer.scaling == Scaling::kPerChannel) operands.channel_scales = take(channels * sizeof(emulator::ColumnScale));
  if (const std::int64_t sharing = layer.channels_per_scale(hardware); sharing > 0)
    operands.store_scales.assign(layer.groups * ceil_div(layer.outputs, sharing), 1);
  if (layer.has_table) operands.table = take(emulator::kLutBytes);
  if (layer.pads_with_value) operands.padding = take(line_channels(hardware) * hardware.element_bytes());
  // Random bytes would be far too large as sums, so these are among the tables.
  if (layer.adds_sums)
    operands.addend = image(*layer.addend, layer.rows.output, layer.columns.output, layer.outputs, emulator::kSumBytes);
  arena.table_bytes = arena.bytes = round_up(arena.bytes, hardware.line_bytes);
  operands.input = layer.transposes_input ? image(layer.input, layer.rows.input, layer.inputs, layer.columns.input)
                                          : image(layer.input, layer.rows.input, layer.columns.input, layer.inputs);
  if (const std::int64_t depth = layer.rows.taps * layer.columns.taps * layer.depth(hardware); depth > 0) {
    operands.weights = layer.transposes_weights ? image(layer.weights, 1, layer.outputs, depth)
                                                : image(layer.weights, 1, depth, layer.outputs);
  }
  if (layer.is_paired) operands.addend = image(layer.input, 1, layer.columns.input, layer.inputs);
  if (layer.addend && !layer.adds_sums)
    operands.addend = image(*layer.addend, layer.rows.output, layer.columns.output, layer.outputs);
  operands.output =
      image(layer.output, layer.output_rows(), layer.output_columns(), layer.outputs, layer.output_bytes(hardware));
  return arena;
}

LayerSpace::LayerSpace(std::shared_ptr<const Layer> layer, Hardware hardware)
    : layer_(std::move(layer)), hardware_(std::move(hardware)) {}

Schedule LayerSpace::default_schedule() const { return to_schedule(baseline_tiling(*layer_, hardware_).value()); }

// Most tilings that fit are poor, so most samples are the best of many.
Schedule LayerSpace::sample(Rng& rng) const {
  return to_schedule(best_of(1 + rng.below(kMostDrawsPerSample), *layer_, hardware_, rng));
}

Schedule LayerSpace::mutate(const Schedule& schedule, Rng& rng) const {
  Drawer drawer(*layer_, hardware_, rng);
  Tiling tiling = to_tiling(schedule, hardware_).value();
  std::optional<TileLoop> resized;
  for (bool again = true; again; again = rng.chance(0.4)) resized = drawer.turn(tiling);
  return drawer.fitted(tiling, resized).transform(to_schedule).value_or(schedule);
}

Schedule LayerSpace::cross(const Schedule& a, const Schedule& b, Rng& rng) const {
  Tiling child = to_tiling(a, hardware_).value();
  const Tiling other = to_tiling(b, hardware_).value();
  for (const TileLoop loop : kTileLoops) {
    if (rng.chance(0.5)) child.sizes[loop] = other.sizes[loop];
  }
  for (const Decision& decision : decisions()) {
    if (rng.chance(0.5)) child.*decision.member = other.*decision.member;
  }
  return Drawer(*layer_, hardware_, rng).fitted(child).transform(to_schedule).value_or(a);
}

std::optional<std::string> LayerSpace::objection(const Schedule& schedule) const {
  const std::optional<Tiling> tiling = to_tiling(schedule, hardware_);
  if (!tiling) return "it has a decision or a value that this accelerator does not";
  const std::string_view misfit = TilePlan(*layer_, *tiling, hardware_).misfit();
  return misfit.empty() ? std::nullopt : std::optional<std::string>(misfit);
}

std::vector<float> LayerSpace::features(const Schedule& schedule) const {
  return features_of(TilePlan(*layer_, to_tiling(schedule, hardware_).value(), hardware_));
}

void LayerSpace::emit(const Schedule& schedule, const Operands& operands, emulator::Sink& sink) const {
  emit_layer(TilePlan(*layer_, to_tiling(schedule, hardware_).value(), hardware_), operands, sink);
}

emulator::Statistics LayerSpace::statistics(const Schedule& schedule) const {
  emulator::TimingEngine engine(hardware_);
  emit(schedule, arena_for(*layer_, hardware_).operands, engine);
  if (engine.fault()) throw InternalError(emulator::to_text(*engine.fault()));
  return engine.statistics();
}

}  // namespace tilewright
