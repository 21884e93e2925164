#include "schedules/accelerator/tiling.h"

#include <algorithm>
#include <string>

#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

constexpr std::size_t kOutputLoops = 4;
constexpr std::int64_t kWidestPool = 255;

// Logs store these names, and those of the decisions.
constexpr std::array<std::string_view, kTileLoops.size()> kSizeNames{
    "tile.batch",       "tile.rows",           "tile.columns", "tile.outputs",
    "tile.kernel_rows", "tile.kernel_columns", "tile.inputs"};

constexpr auto kDecisions = std::to_array<Decision>({
    {"order.outputs", &Tiling::output_order, 0, 23},
    {"order.reduction", &Tiling::reduction_order, 0, 5},
    {"order.inner", &Tiling::outputs_first, 0, 1},
    {"buffers.input", &Tiling::input_buffers, 1, 2},
    {"buffers.weights", &Tiling::weight_buffers, 1, 2},
    {"buffers.sums", &Tiling::sum_buffers, 1, 2},
    {"keep.input", &Tiling::keep_input, kKeepNothing, kKeepAll},
    {"keep.weights", &Tiling::keep_weights, kKeepNothing, kKeepAll},
    {"width.input", &Tiling::input_width, 1, 0},
    {"width.weights", &Tiling::weight_width, 1, 0},
    {"width.store", &Tiling::store_width, 1, 0},
    {"banks.apart", &Tiling::banks_apart, 0, 1},
    {"phased", &Tiling::phased, 0, 1},
    {"tight", &Tiling::tight, 0, 1},
    {"short_first", &Tiling::short_first, 0, 1},
    {"packed", &Tiling::packed, 0, 1},
});

// Rearranges sorted loops into their permutation number `rank`.
void permute(std::span<TileLoop> loops, std::int64_t rank) {
  constexpr std::array<std::int64_t, kOutputLoops> kFactorials{1, 1, 2, 6};
  for (; !loops.empty(); loops = loops.subspan(1)) {
    const std::int64_t each = kFactorials[loops.size() - 1];
    std::rotate(loops.begin(), loops.begin() + rank / each, loops.begin() + rank / each + 1);
    rank %= each;
  }
}

std::int64_t sums_under(const LayerAxis& pool, std::int64_t outputs) {
  return std::min((outputs - 1) * pool.stride + pool.taps, pool.input);
}

}  // namespace

std::span<const Decision> decisions() { return kDecisions; }

Schedule to_schedule(const Tiling& tiling) {
  Schedule schedule{.form = std::string(kForm)};
  for (const TileLoop loop : kTileLoops) {
    if (tiling.sizes[loop] != 1) schedule.decisions.emplace(kSizeNames[loop], tiling.sizes[loop]);
  }
  for (const auto& [name, member, least, most] : kDecisions) {
    if (tiling.*member != Tiling{}.*member) schedule.decisions.emplace(name, tiling.*member);
  }
  return schedule;
}

std::optional<Tiling> to_tiling(const Schedule& schedule, const Hardware& hardware) {
  if (schedule.form != kForm) return std::nullopt;
  Tiling tiling;
  for (const auto& [name, value] : schedule.decisions) {
    const auto* size = std::ranges::find(kSizeNames, name);
    const auto* decision = std::ranges::find(kDecisions, name, &Decision::name);
    if (size != kSizeNames.end() && value >= 1) {
      tiling.sizes[size - kSizeNames.begin()] = value;
    } else if (decision != kDecisions.end() && value >= decision->least && value <= decision->most_on(hardware)) {
      tiling.*decision->member = value;
    } else {
      return std::nullopt;
    }
  }
  return tiling;
}

// A packed row is one stretch of memory, and at the left edge it starts before the image.
bool can_pack(const Layer& layer, const Hardware& hardware) {
  return layer.kind == LayerKind::kDense && layer.inputs < hardware.dim && layer.columns.taps > 1 &&
         layer.columns.dilation == 1 && layer.input.column == layer.inputs &&
         layer.columns.before * layer.inputs * hardware.element_bytes() <= hardware.line_bytes;
}

PerLoop extents_of(const Layer& layer, const Tiling& tiling) {
  const std::int64_t packed_taps = tiling.packed != 0 ? layer.columns.taps : 1;
  return {layer.batch,
          layer.output_rows(),
          layer.output_columns(),
          layer.outputs,
          layer.rows.taps,
          layer.columns.taps / packed_taps,
          layer.kind == LayerKind::kDense ? layer.inputs * packed_taps : 1};
}

std::int64_t WindowPlan::entries(std::int64_t outputs, std::int64_t taps) const {
  if (is_gathered) return outputs;
  return (is_tight ? (outputs - 1) * axis.stride + 1 : outputs * axis.stride) + (taps - 1) * axis.dilation;
}

TilePlan::TilePlan(const Layer& layer, const Tiling& given, const Hardware& hardware)
    : layer(layer), hardware(hardware), tiling(given), extents(extents_of(layer, given)), order(kTileLoops) {
  permute(std::span(order).first(kOutputLoops), tiling.output_order);
  permute(std::span(order).subspan(kOutputLoops), tiling.reduction_order);
  tiling.store_width = std::min(tiling.store_width, hardware.max_columns(layer.output_bytes(hardware)) / hardware.dim);
  if (layer.normalises()) tiling.sizes[kOutputs] = layer.outputs;
  if (layer.transposes_input) tiling.short_first = 0;
  lay_out();
  if (layer.pool && misfit().empty()) shrink_to_one_bank();
}

// A pooling store may not read across the accumulator's two banks, as it could with one buffer that fills both.
void TilePlan::shrink_to_one_bank() {
  for (const TileLoop loop : {kOutputs, kBatch, kRows, kColumns}) {
    const std::int64_t unit = loop == kOutputs ? hardware.dim : 1;
    for (std::int64_t& size = tiling.sizes[loop]; size > unit && sum_rows > hardware.accumulator_bank_rows(); lay_out())
      size = round_up(ceil_div(size, 2), unit);
  }
  if (misfit().empty()) return;
  // Smaller tiles have more halo, so keeping them all may no longer fit. One buffer for each operand does.
  tiling.keep_input = tiling.keep_weights = kKeepTile;
  tiling.input_buffers = tiling.weight_buffers = 1;
  lay_out();
}

void TilePlan::lay_out() {
  PerLoop& size = tiling.sizes;
  for (const TileLoop loop : kTileLoops) {
    size[loop] = std::min(size[loop], extents[loop]);
    trips[loop] = ceil_div(extents[loop], size[loop]);
  }

  const bool is_dense = layer.kind == LayerKind::kDense;
  const bool is_copy = layer.kind == LayerKind::kCopy;
  const bool is_tight = tiling.tight != 0 || is_copy;
  rows = {layer.rows, is_tight && size[kKernelRows] == 1, is_tight};
  columns = {layer.columns, (is_tight && size[kKernelColumns] == 1) || tiling.packed != 0, is_tight};
  sum_height = layer.pool ? sums_under(layer.pool->rows, size[kRows]) : size[kRows];
  sum_width = layer.pool ? sums_under(layer.pool->columns, size[kColumns]) : size[kColumns];
  window_height = rows.entries(sum_height, size[kKernelRows]);
  window_width = columns.entries(sum_width, size[kKernelColumns]);
  depth = is_dense ? size[kInputs] : layer.depth(hardware);

  // A transposed block takes a row for each of its columns, however few of its rows are used.
  const std::int64_t dim = hardware.dim;
  if (layer.transposes_input) window_width = round_up(window_width, dim);
  if (layer.transposes_weights) depth = round_up(depth, dim);
  const std::int64_t output_blocks = ceil_div(size[kOutputs], dim);
  const std::int64_t lines = size[kBatch] * sum_height;
  const std::int64_t chunks = sum_width <= dim ? ceil_div(lines, dim / sum_width) : lines * ceil_div(sum_width, dim);
  sum_rows = output_blocks * (interleaves_sums() ? chunks * dim : lines * sum_width);
  if (is_copy) return;

  input = {.varies = {true, true, true, !is_dense, true, true, true},
           .rows = (is_dense ? ceil_div(depth, dim) : output_blocks) * size[kBatch] * window_height * window_width};
  weights = {.varies = {false, false, false, true, true, true, true},
             .rows = output_blocks * size[kKernelRows] * size[kKernelColumns] * depth};
  count_slots(input, tiling.input_buffers, tiling.keep_input);
  count_slots(weights, tiling.weight_buffers, tiling.keep_weights);
}

// The operand's distinct tiles in the loops from `level` inwards.
std::int64_t TilePlan::tiles_inside(const Slots& operand, std::size_t level) const {
  std::int64_t tiles = 1;
  for (const TileLoop loop : std::span(order).subspan(level)) tiles *= operand.varies[loop] ? trips[loop] : 1;
  return tiles;
}

void TilePlan::count_slots(Slots& operand, std::int64_t buffers, std::int64_t keep) const {
  const auto repeats = [&](TileLoop loop) { return !operand.varies[loop] && trips[loop] > 1; };
  const std::size_t level = keep == kKeepAll         ? std::ranges::find_if(order, repeats) - order.begin()
                            : keep == kKeepReduction ? kOutputLoops
                                                     : order.size();
  operand.keeps = keep != kKeepNothing;
  operand.count = buffers * tiles_inside(operand, level);
  if (operand.keeps) operand.count = std::min(operand.count, layer.groups * tiles_inside(operand, 0));
}

std::int64_t TilePlan::loads_of(const Slots& operand) const {
  std::int64_t loads = 1;
  for (std::size_t level = 0; level < order.size(); ++level) {
    const bool stays = operand.keeps && tiles_inside(operand, level) <= operand.count;
    if (!operand.varies[order[level]] && !stays) loads *= trips[order[level]];
  }
  return loads;
}

std::int64_t TilePlan::input_row(std::int64_t slot) const {
  if (tiling.banks_apart != 0) return slot * input.rows;
  return slot % 2 * (hardware.scratchpad_rows() / 2) + slot / 2 * input.rows;
}

std::int64_t TilePlan::weight_row(std::int64_t slot) const {
  if (tiling.banks_apart != 0) return hardware.scratchpad_rows() - (slot + 1) * weights.rows;
  return (slot % 2 + 1) * (hardware.scratchpad_rows() / 2) - (slot / 2 + 1) * weights.rows;
}

RowSpan TilePlan::free_rows() const {
  const std::int64_t total = hardware.scratchpad_rows();
  if (tiling.banks_apart != 0) return {input.count * input.rows, total - weights.count * weights.rows};
  return {total / 2 + input.count / 2 * input.rows, total - weights.count / 2 * weights.rows};
}

std::string_view TilePlan::misfit() const {
  const PerLoop& size = tiling.sizes;
  const std::int64_t parts = tiling.banks_apart != 0 ? 1 : 2;
  if (ceil_div(input.count, parts) * input.rows + ceil_div(weights.count, parts) * weights.rows >
      hardware.scratchpad_rows() / parts) {
    return "its tiles do not fit the scratchpad";
  }
  if (tiling.sum_buffers * sum_rows > hardware.accumulator_rows()) return "its tiles do not fit the accumulator";
  if (std::max({size[kBatch] * window_height * window_width, size[kKernelRows] * size[kKernelColumns] * depth,
                columns.entries_per_output()}) > kLongestStride) {
    return "a stride inside its tiles does not fit an instruction";
  }
  if (layer.pool && (interleaves_sums() || sum_width > kWidestPool || size[kColumns] > kWidestPool))
    return "a pooling store is one block wide, and has at most 255 columns";
  if (tiling.packed != 0 && !can_pack(layer, hardware)) return "this layer's kernel columns cannot be packed";
  // A store cannot start inside a block, as it would have to where the scale changes.
  if (size[kOutputs] % hardware.dim != 0 && trips[kOutputs] > 1) return "its output channels are not whole blocks";
  return {};
}

}  // namespace tilewright::accelerator
