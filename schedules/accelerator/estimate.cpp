#include "schedules/accelerator/estimate.h"

#include <algorithm>
#include <cmath>

#include "accelerator/emulator/normaliser.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

double real(std::int64_t value) { return static_cast<double>(value); }

// An analytical model: how long the load, execute and store units are busy, and the stalls.
class Estimate {
 public:
  explicit Estimate(const TilePlan& plan) : plan_(plan), layer_(plan.layer), hardware_(plan.hardware) {
    const Tiling& tiling = plan.tiling;
    const double images = real(layer_.groups * layer_.batch);
    const double lines = images * over_tiles(kRows, [&](std::int64_t size) { return sum_height(size); });
    const auto widths = [&](std::int64_t size) { return sum_width(size); };
    const double sum_pixels = lines * over_tiles(kColumns, widths);
    const double runs =
        lines * over_tiles(kColumns, [&](std::int64_t size) { return ceil_div(widths(size), hardware_.dim); });
    const auto sum_transfer = [&](const Strides& strides, std::int64_t width, std::int64_t gap, double pixels) {
      return transfer(pixels, runs, kOutputs, width, strides, gap);
    };

    store = sum_transfer(layer_.output, layer_.scaling == Scaling::kPerBlock ? 1 : tiling.store_width,
                         hardware_.write_gap, images * real(layer_.output_rows() * layer_.output_columns()));
    if (layer_.stores_sums) store = sums_transfer(sum_pixels, runs, hardware_.write_gap);
    if (layer_.function != StoreFunction::kNone) store = std::max(store, sum_pixels * normalising_time());
    if (layer_.pool) {
      const std::int64_t window = layer_.pool->rows.taps * layer_.pool->columns.taps;
      store =
          std::max(store, images * real(layer_.output_rows() * layer_.output_columns() * window) * pieces(kOutputs, 1));
    }
    if (layer_.has_bias || tiling.phased != 0) other_loads = queued(sum_pixels, runs) * pieces(kOutputs, 1);
    if (layer_.addend) {
      other_loads += layer_.adds_sums
                         ? sums_transfer(sum_pixels, runs, hardware_.read_gap)
                         : sum_transfer(*layer_.addend, tiling.input_width, hardware_.read_gap, sum_pixels);
    }
    tiles = real(layer_.groups);
    for (const TileLoop loop : kTileLoops) tiles *= real(plan.trips[loop]);
    sum_tiles = tiles / real(plan.trips[kKernelRows] * plan.trips[kKernelColumns] * plan.trips[kInputs]);
    if (layer_.kind == LayerKind::kCopy) {
      input_loads = sum_transfer(layer_.input, tiling.input_width, hardware_.read_gap, sum_pixels);
    } else {
      estimate_operands(images);
      estimate_multiplies(lines);
    }
  }

  double load() const { return input_loads + weight_loads + other_loads; }
  double execute() const { return multiplies + weight_stalls; }
  double busiest() const { return std::max({load(), execute(), store, tiles * real(hardware_.tile_gap)}); }
  // Pipeline fill and drain: the first tile's loads and the last one's stores overlap with little.
  double ends() const {
    const auto first = [&](double loads, const Slots& operand) {
      return loads / tiles * (operand.keeps ? share(operand) : 1);
    };
    const double start = first(input_loads, plan_.input) + first(weight_loads, plan_.weights) + other_loads / sum_tiles;
    return (plan_.tiling.phased != 0 ? 1 : 0.4) * (start + store / sum_tiles);
  }

  double total() const {
    const Tiling& tiling = plan_.tiling;
    // Two tiles are in flight, and each passes through all three units.
    const double chain = (load() + execute() + store + tiles * real(2 * hardware_.mem_latency + hardware_.drain)) / 2;
    const auto exposed = [&](const Slots& operand, double loads) {
      return operand.count == 1 && tiles > 1 ? loads / 2 : 0;
    };
    const double single_buffered = exposed(plan_.input, input_loads) + exposed(plan_.weights, weight_loads) +
                                   (tiling.sum_buffers == 1 ? (store + other_loads) / 2 : 0);
    return std::max(busiest(), chain * (tiling.phased != 0 ? 1 : 0.85)) + 0.1 * chain + single_buffered + ends() +
           real(hardware_.launch);
  }

  double input_loads = 0;
  double weight_loads = 0;
  double other_loads = 0;
  double multiplies = 0;
  double weight_stalls = 0;
  double store = 0;
  double tiles = 0;
  double sum_tiles = 0;
  bool shares_bank = false;

 private:
  // The sum of a function of a tile's size over the tiles of one loop.
  template <typename Addend>
  double over_tiles(TileLoop loop, const Addend& term) const {
    const std::int64_t size = plan_.tiling.sizes[loop];
    const std::int64_t whole = plan_.trips[loop] - 1;
    return real(whole) * static_cast<double>(term(size)) +
           static_cast<double>(term(plan_.extents[loop] - whole * size));
  }

  double pieces(TileLoop loop, std::int64_t width) const {
    return over_tiles(loop, [&](std::int64_t size) { return ceil_div(size, width * hardware_.dim); });
  }

  std::int64_t sum_height(std::int64_t size) const { return layer_.pool ? under(layer_.pool->rows, size) : size; }
  std::int64_t sum_width(std::int64_t size) const { return layer_.pool ? under(layer_.pool->columns, size) : size; }
  static std::int64_t under(const LayerAxis& pool, std::int64_t size) { return (size - 1) * pool.stride + pool.taps; }

  // The operand's reuse: how many tiles one load of it serves.
  double share(const Slots& operand) const {
    double repeats = 1;
    for (const TileLoop loop : kTileLoops) repeats *= operand.varies[loop] ? 1 : real(plan_.trips[loop]);
    return repeats / real(plan_.loads_of(operand));
  }

  // Short transfers are latency-bound, since few may be in flight.
  double queued(double busy, double instructions) const {
    return std::max(busy, (busy + instructions * real(hardware_.mem_latency)) / real(hardware_.loads_in_flight));
  }

  // The cycles to move all channels of `rows` rows, with `instructions` for each piece of the channels.
  double transfer(double rows, double instructions, TileLoop loop, std::int64_t width, const Strides& strides,
                  std::int64_t gap) const {
    const std::int64_t line = line_channels(hardware_);
    const std::int64_t size = plan_.tiling.sizes[loop];
    const std::int64_t piece = std::min(width * hardware_.dim, size);
    const bool is_aligned = line % piece == 0 && strides.column % piece == 0 && strides.skew % piece == 0 &&
                            (size % piece == 0 || plan_.trips[loop] == 1);
    const double requests = is_aligned ? 1 : 1 + real(piece - 1) / real(line) * 0.7;
    const double each = real(std::max(gap, piece * hardware_.element_bytes() / hardware_.bus_bytes));
    return pieces(loop, width) * queued(rows * requests * each, instructions);
  }

  // The same for int32 sums, which fill whole lines.
  double sums_transfer(double rows, double instructions, std::int64_t gap) const {
    const std::int64_t columns = hardware_.max_columns(emulator::kSumBytes);
    const std::int64_t requests = ceil_div(columns * emulator::kSumBytes, hardware_.line_bytes);
    const double each = real(requests * std::max(gap, hardware_.line_bytes / hardware_.bus_bytes));
    return pieces(kOutputs, columns / hardware_.dim) * queued(rows * each, instructions);
  }

  // For one pixel. If its statistics are needed, each store has only that pixel, and so waits for memory.
  double normalising_time() const {
    using enum emulator::Gather;
    const auto pass = [&](emulator::Gather gather) {
      return real(emulator::normaliser_cycles(gather, ceil_div(layer_.outputs, hardware_.dim), hardware_.dim));
    };
    if (!layer_.normalises()) return pass(kNothing);
    const double stores = pieces(kOutputs, plan_.tiling.store_width);
    const double gathers = layer_.function == StoreFunction::kSoftmax ? pass(kMax) + pass(kInverseSumExp)
                                                                      : pass(kMean) + pass(kInverseDeviation);
    return gathers + queued(std::max(pass(kNothing), stores * real(hardware_.write_gap)), stores);
  }

  void estimate_operands(double images) {
    const Tiling& tiling = plan_.tiling;
    const bool is_dense = layer_.kind == LayerKind::kDense;
    const auto height = [&](std::int64_t size) {
      return plan_.rows.entries(sum_height(size), tiling.sizes[kKernelRows]);
    };
    const auto width = [&](std::int64_t size) {
      return plan_.columns.entries(sum_width(size), tiling.sizes[kKernelColumns]);
    };
    const double lines = images * over_tiles(kRows, height) *
                         real(plan_.trips[kKernelRows] * plan_.trips[kKernelColumns] * plan_.loads_of(plan_.input));
    const double loads = over_tiles(kColumns, [&](std::int64_t size) { return ceil_div(width(size), hardware_.dim); });
    input_loads = transfer(lines * over_tiles(kColumns, width), lines * loads, is_dense ? kInputs : kOutputs,
                           tiling.input_width, layer_.input, hardware_.read_gap);
    const double taps = real(layer_.groups * plan_.extents[kKernelRows] * plan_.extents[kKernelColumns] *
                             plan_.loads_of(plan_.weights));
    weight_loads = transfer(taps * real(is_dense ? plan_.extents[kInputs] : plan_.depth), taps * pieces(kInputs, 1),
                            kOutputs, tiling.weight_width, layer_.weights, hardware_.read_gap);
    if (layer_.transposes_input) {
      input_loads = transfer(lines * real(layer_.inputs), lines * pieces(kInputs, 1), kColumns, tiling.input_width,
                             layer_.input, hardware_.read_gap);
    }
    if (layer_.transposes_weights) {
      weight_loads = transfer(taps * real(layer_.outputs), taps * pieces(kOutputs, 1), kInputs, tiling.weight_width,
                              layer_.weights, hardware_.read_gap);
    }
  }

  // How many lines of a narrow tile share a multiply, which needs their inputs to be evenly spaced.
  std::int64_t joined_lines() const {
    const bool is_even =
        plan_.window_width * plan_.rows.entries_per_output() == plan_.sum_width * plan_.columns.entries_per_output();
    if (plan_.tiling.tight == 0 || !is_even) return 1;
    return std::clamp<std::int64_t>(hardware_.dim / plan_.sum_width, 1, plan_.sum_height);
  }

  void estimate_multiplies(double lines) {
    const std::int64_t dim = hardware_.dim;
    const double blocks =
        pieces(kOutputs, 1) * pieces(kInputs, 1) * real(plan_.extents[kKernelRows] * plan_.extents[kKernelColumns]);
    const auto odd = [&](std::int64_t size) { return (sum_width(size) - 1) % dim + 1; };
    const auto rows = [&](std::int64_t size) {
      const std::int64_t queued_rows = ceil_div(hardware_.drain + dim, hardware_.computes_in_flight);
      const std::int64_t least = std::max(hardware_.min_rows, sum_width(size) > dim ? 0 : queued_rows);
      return sum_width(size) - odd(size) + std::max(odd(size), least / joined_lines());
    };
    multiplies = blocks * lines * over_tiles(kColumns, rows);

    const std::int64_t last_input =
        plan_.input_row(plan_.tiling.banks_apart != 0 ? plan_.input.count - 1 : 0) + plan_.input.rows - 1;
    const std::int64_t first_weight = plan_.weight_row(plan_.tiling.banks_apart != 0 ? plan_.weights.count - 1 : 0);
    shares_bank = last_input / hardware_.bank_rows() == first_weight / hardware_.bank_rows();
    const auto stall = [&](std::int64_t size) {
      const bool ends_full = plan_.tiling.short_first != 0 && sum_width(size) > dim;
      return (ends_full ? 0 : dim - std::max(odd(size) * joined_lines(), hardware_.min_rows)) +
             (shares_bank ? dim / 4 : 0);
    };
    weight_stalls =
        blocks * real(layer_.groups * plan_.trips[kBatch] * plan_.trips[kRows]) * over_tiles(kColumns, stall);
  }

  const TilePlan& plan_;
  const Layer& layer_;
  const Hardware& hardware_;
};

}  // namespace

double estimated_cycles(const TilePlan& plan) { return Estimate(plan).total(); }

// Cycles are normalised by the layer's roofline, so that what the cost model learns transfers between layers.
std::vector<float> features_of(const TilePlan& plan) {
  const Estimate estimate(plan);
  const Layer& layer = plan.layer;
  const Hardware& hardware = plan.hardware;
  const double pixels = real(layer.groups * layer.batch * layer.rows.output * layer.columns.output);
  const double taps = real(layer.rows.taps * layer.columns.taps * layer.depth(hardware));
  const double elements = pixels * real(layer.inputs + layer.outputs) + taps * real(layer.groups * layer.outputs);
  const double ideal = std::max(pixels * taps * real(layer.outputs) / real(hardware.dim * hardware.dim),
                                elements * real(hardware.read_gap) / real(line_channels(hardware))) +
                       real(hardware.launch);

  std::vector<float> features;
  const auto add = [&](double value) { features.push_back(static_cast<float>(value)); };
  for (const double cycles :
       {estimate.total(), estimate.busiest(), estimate.ends(), estimate.load(), estimate.execute(), estimate.store,
        estimate.input_loads, estimate.weight_loads, estimate.other_loads, estimate.weight_stalls,
        estimate.load() + estimate.execute() + estimate.store}) {
    add(cycles / ideal);
  }
  add(estimate.busiest() / estimate.tiles);
  add(estimate.tiles / estimate.sum_tiles);
  add(estimate.load() / std::max(estimate.execute(), 1.0));
  add(estimate.shares_bank ? 1 : 0);
  add(real(plan.sum_rows) / real(hardware.accumulator_rows()));
  for (const Slots& operand : {plan.input, plan.weights}) {
    add(real(operand.count));
    add(real(plan.loads_of(operand)));
    add(real(operand.count * operand.rows) / real(hardware.scratchpad_rows()));
  }
  for (const TileLoop loop : kTileLoops) {
    add(real(plan.tiling.sizes[loop]));
    add(real(plan.trips[loop]));
  }
  for (const Decision& decision : decisions()) add(real(plan.tiling.*decision.member));
  return features;
}

}  // namespace tilewright::accelerator
