#include "schedules/accelerator/emitter.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

using emulator::Block;

enum Channel : std::uint8_t { kInputChannel, kWeightChannel, kSumChannel };

struct Range {
  std::int64_t begin = 0;
  std::int64_t count = 0;
  std::int64_t end() const { return begin + count; }
};

Block moved(Block block, std::int64_t rows_on, std::int64_t rows, std::int64_t columns) {
  return {static_cast<std::uint32_t>(block.address + rows_on), rows, columns};
}

// How much of one axis a tile covers.
struct Window {
  std::int64_t outputs = 0;
  std::int64_t taps = 0;
  bool operator==(const Window&) const = default;
};

// Nothing waits for the load of an entry that no multiply reads. So a partial tile skips its unread entries that a full
// tile does read, or its late load could overwrite that tile's data.
std::vector<Range> entries_to_load(const WindowPlan& plan, Window tile, Window full) {
  const std::int64_t entries = plan.entries(tile.outputs, tile.taps);
  if (tile == full) return {{0, entries}};
  const auto reads = [&](Window window, std::int64_t entry) {
    for (std::int64_t tap = 0; tap < window.taps; ++tap) {
      const auto [output, rest] = std::div(entry - tap * plan.axis.dilation, plan.entries_per_output());
      if (rest == 0 && output >= 0 && output < window.outputs) return true;
    }
    return false;
  };
  std::vector<Range> ranges;
  for (std::int64_t entry = 0; entry < entries; ++entry) {
    if (reads(full, entry) && !reads(tile, entry)) continue;
    if (ranges.empty() || ranges.back().end() != entry) ranges.push_back({entry, 0});
    ++ranges.back().count;
  }
  return ranges;
}

struct Load {
  emulator::LoadConfig config;
  std::uint64_t from = 0;
  Block to;
};

// A FIFO cache of one operand's tiles in its buffers.
class Ring {
 public:
  struct Place {
    std::int64_t slot = 0;
    bool is_loaded = false;
  };

  explicit Ring(const Slots& slots) : slots_(slots), tiles_(slots.count, -1) {}

  Place place(std::int64_t group, const PerLoop& trip, const PerLoop& trips) {
    std::int64_t tile = group;
    for (const TileLoop loop : kTileLoops) tile = slots_.varies[loop] ? tile * trips[loop] + trip[loop] : tile;
    if (const auto held = held_.find(tile); held != held_.end()) return {held->second, true};
    const std::int64_t slot = taken_++ % slots_.count;
    if (slots_.keeps) {
      held_.erase(std::exchange(tiles_[slot], tile));
      held_[tile] = slot;
    }
    return {slot, false};
  }

 private:
  const Slots& slots_;
  std::vector<std::int64_t> tiles_;
  std::unordered_map<std::int64_t, std::int64_t> held_;
  std::int64_t taken_ = 0;
};

// Up to D pixels of a tile, which one instruction handles.
struct Run {
  std::int64_t n = 0;  // The first pixel, in the layer's sums.
  std::int64_t y = 0;
  std::int64_t x = 0;
  std::int64_t count = 0;
  std::int64_t sum_row = 0;    // In the tile's sums, for the first block of channels.
  std::int64_t input_row = 0;  // In the tile's input, under the first tap.
};

class Emitter {
 public:
  Emitter(const TilePlan& plan, const Operands& operands, emulator::Sink& sink, Input input, const Residents& residents)
      : plan_(plan),
        layer_(plan.layer),
        tiling_(plan.tiling),
        operands_(operands),
        dim_(plan.hardware.dim),
        element_bytes_(plan.hardware.element_bytes()),
        finds_input_loaded_(input == Input::kLoaded || residents.input),
        resident_input_(residents.input.get()),
        resident_output_(residents.output.get()),
        out_(sink),
        inputs_(plan.input),
        weights_(plan.weights) {}

  void emit() {
    out_.configure(emulator::ExecuteConfig{.a_stride = input_spacing(),
                                           .transposes_a = layer_.transposes_input,
                                           .transposes_weights = layer_.transposes_weights});
    if (layer_.has_table) out_.lookup_table(operands_.table);
    for (group_ = 0; group_ < layer_.groups; ++group_) emit_loops(0);
    out_.fence();
    if (layer_.has_table) out_.lookup_table(0);
    if (layer_.scaling == Scaling::kPerChannel) out_.column_scales(0, 0);
    out_.flush();
  }

 private:
  bool is_dense() const { return layer_.kind == LayerKind::kDense; }
  // In scratchpad rows, between the inputs of neighbouring pixels.
  std::int64_t input_spacing() const {
    return resident_input_ ? layer_.columns.stride : plan_.columns.entries_per_output();
  }
  std::int64_t blocks(TileLoop loop) const { return ceil_div(tile_[loop].count, dim_); }
  // The channels of a loop's tile that are in `width` blocks from the block `first` on.
  Range channels(TileLoop loop, std::int64_t first, std::int64_t width = 1) const {
    return {tile_[loop].begin + first * dim_, std::min(width * dim_, tile_[loop].count - first * dim_)};
  }

  void emit_loops(std::size_t level) {
    if (level == plan_.order.size()) return emit_tile();
    const TileLoop loop = plan_.order[level];
    for (trip_[loop] = 0; trip_[loop] < plan_.trips[loop] && !out_.stopped(); ++trip_[loop]) {
      const std::int64_t begin = trip_[loop] * tiling_.sizes[loop];
      tile_[loop] = {begin, std::min(tiling_.sizes[loop], plan_.extents[loop] - begin)};
      emit_loops(level + 1);
    }
  }

  void emit_tile() {
    constexpr std::array kReducing{kKernelRows, kKernelColumns, kInputs};
    const bool starts = std::ranges::all_of(kReducing, [&](TileLoop loop) { return trip_[loop] == 0; });
    const bool ends =
        std::ranges::all_of(kReducing, [&](TileLoop loop) { return trip_[loop] + 1 == plan_.trips[loop]; });
    out_.tile(tiling_.phased != 0);
    if (starts) lay_out_sums();
    if (layer_.kind == LayerKind::kCopy) {
      for (std::int64_t block = 0; block < blocks(kOutputs); block += tiling_.input_width) start_sums(block);
      finish_loads();
    } else {
      multiply_tile(starts);
    }
    if (ends) store_tile();
  }

  static Range sums_under(const LayerAxis& pool, Range outputs) {
    const std::int64_t begin = std::max<std::int64_t>(pool.position(outputs.begin, 0), 0);
    return {begin, std::min(pool.position(outputs.end() - 1, pool.taps), pool.input) - begin};
  }

  // A row of a copy that falls between a pool's windows is not loaded, since nothing would wait for that load.
  bool is_ever_read(std::int64_t sum_row) const {
    if (layer_.kind != LayerKind::kCopy || !layer_.pool) return true;
    const LayerAxis& pool = layer_.pool->rows;
    return (sum_row + pool.before) % pool.stride < pool.taps;
  }

  void lay_out_sums() {
    sum_rows_ = layer_.pool ? sums_under(layer_.pool->rows, tile_[kRows]) : tile_[kRows];
    sum_columns_ = layer_.pool ? sums_under(layer_.pool->columns, tile_[kColumns]) : tile_[kColumns];
    sum_base_ = sum_tiles_++ % tiling_.sum_buffers * plan_.hardware.accumulator_bank_rows();
    const std::int64_t width = sum_columns_.count;
    const std::int64_t chunk_rows = blocks(kOutputs) * dim_;
    sum_block_rows_ = plan_.interleaves_sums() ? dim_ : tile_[kBatch].count * sum_rows_.count * width;
    runs_.clear();
    std::int64_t row = 0;
    for (std::int64_t n = 0; n < tile_[kBatch].count; ++n) {
      for (std::int64_t y = 0; y < sum_rows_.count; ++y) {
        const std::int64_t line = n * plan_.window_height + y * plan_.rows.entries_per_output();
        for (std::int64_t x = 0; x < width;) {
          const bool is_short = tiling_.short_first != 0 && x == 0;
          const std::int64_t count = is_short ? (width - 1) % dim_ + 1 : std::min(dim_, width - x);
          if (plan_.interleaves_sums() && row % chunk_rows + count > dim_) row = round_up(row, chunk_rows);
          if (is_ever_read(sum_rows_.begin + y)) {
            runs_.push_back({tile_[kBatch].begin + n, sum_rows_.begin + y, sum_columns_.begin + x, count, row,
                             line * plan_.window_width + x * plan_.columns.entries_per_output()});
          }
          row += count;
          x += count;
        }
      }
    }
    if (resident_input_) {
      for (Run& run : runs_) run.input_row = resident_input_->window(run.n, run.y, run.x);
    }
    multiplied_runs_ = joined([&](const Run& run) { return run.input_row; }, input_spacing());
    if (tiling_.short_first == 0) return;
    // The next weights stream in behind the last multiply, so that one should be long.
    const auto longest = std::ranges::max_element(multiplied_runs_.rbegin(), multiplied_runs_.rend(), {}, &Run::count);
    std::ranges::rotate(multiplied_runs_, longest.base());
  }

  // The runs, with neighbours joined where their pixels are also evenly spaced in another tensor.
  template <typename Position>
  std::vector<Run> joined(const Position& position, std::int64_t spacing) const {
    if (tiling_.tight == 0) return runs_;
    std::vector<Run> longer;
    for (const Run& run : runs_) {
      Run* last = longer.empty() ? nullptr : &longer.back();
      if (last != nullptr && last->count + run.count <= dim_ && run.sum_row == last->sum_row + last->count &&
          position(run) == position(*last) + last->count * spacing) {
        last->count += run.count;
      } else {
        longer.push_back(run);
      }
    }
    return longer;
  }

  Block sums(const Run& run, std::int64_t block, std::int64_t columns) const {
    return emulator::accumulator(sum_base_ + run.sum_row + block * sum_block_rows_, run.count, columns);
  }

  std::uint64_t output_address(const Run& run, std::int64_t channel) const {
    return operands_.output +
           (layer_.output.at(group_, run.n, run.y, run.x) + channel) * layer_.output_bytes(plan_.hardware);
  }

  void load(const emulator::LoadConfig& config, std::uint64_t from, Block to) {
    if (std::exchange(load_configs_[config.channel], config) != config) out_.configure(config);
    out_.load(config.channel, from, to);
  }

  // Loads may complete in any order (see accelerator/emulator/load_order.h). So the second load of a row belongs to
  // round 1 and the third to round 2, and those rounds are deferred until `finish_loads` puts a fence before each.
  void load_in_round(std::size_t round, const emulator::LoadConfig& config, std::uint64_t from, Block to) {
    round == 0 ? load(config, from, to) : later_rounds_.at(round - 1).push_back({config, from, to});
  }

  void finish_loads() {
    for (std::vector<Load>& round : later_rounds_) {
      if (!round.empty()) out_.fence();
      for (const auto& [config, from, to] : round) load(config, from, to);
      round.clear();
    }
  }

  // Loads the pixels of one row of the input from the position `x` on, padding included.
  void load_pixels(emulator::LoadConfig config, std::int64_t n, std::int64_t y, std::int64_t x, Range part, Block to) {
    const std::int64_t step = plan_.columns.positions_per_entry();
    const auto transfer = [&](std::int64_t begin, std::int64_t end, std::int64_t columns, bool is_padding,
                              std::size_t round) {
      if (!is_padding || layer_.pads_with_value)
        config.stride = is_padding ? 0 : step * layer_.input.column * element_bytes_;
      for (std::int64_t at = begin; at < end; at += dim_) {
        const std::int64_t offset = layer_.input.at(group_, n, y, x + at * step) + part.begin;
        const std::uint64_t padding = layer_.pads_with_value ? operands_.padding : 0;
        load_in_round(round, config,
                      is_padding
                          ? padding
                          : (layer_.is_paired && y == 1 ? operands_.addend : operands_.input) + offset * element_bytes_,
                      moved(to, at, std::min(dim_, end - at), columns));
      }
    };
    config.stride = step * layer_.input.column * element_bytes_;
    if (y < 0 || y >= layer_.rows.input) return transfer(0, to.rows, part.count, true, 0);

    // A load fills lanes from the first on, so a packed pixel that is partly padding is made by overwriting: the
    // padding on its right, then its data, then the padding on its left.
    const auto edge = [&](std::int64_t begin, std::int64_t end) {
      if (tiling_.packed == 0) return transfer(begin, end, part.count, true, 0);
      for (std::int64_t at = begin; at < end; ++at) {
        const auto lanes_before = [&](std::int64_t position) {
          return std::clamp<std::int64_t>((position - x - at * step) * layer_.inputs - part.begin, 0, part.count);
        };
        const std::int64_t data_begin = lanes_before(0);
        const std::int64_t data_end = lanes_before(layer_.columns.input);
        const bool has_data = data_begin < data_end;
        std::size_t round = 0;
        if (!has_data || data_end < part.count) transfer(at, at + 1, part.count, true, round++);
        if (has_data) transfer(at, at + 1, data_end, false, round++);
        if (has_data && data_begin > 0) transfer(at, at + 1, data_begin, true, round);
      }
    };
    const std::int64_t span = tiling_.packed != 0 ? layer_.columns.taps : 1;
    const std::int64_t first = std::clamp<std::int64_t>(ceil_div(-x, step), 0, to.rows);
    const std::int64_t last = std::clamp(floor_div(layer_.columns.input - span - x, step) + 1, first, to.rows);
    edge(0, first);
    transfer(first, last, part.count, false, 0);
    edge(last, to.rows);
  }

  std::int64_t input_block_rows() const { return tiling_.sizes[kBatch] * plan_.window_height * plan_.window_width; }

  // A scratchpad row holds one channel of D pixels.
  void load_transposed_input(std::int64_t block) {
    const Range depth = channels(kInputs, block);
    const std::int64_t widest = tiling_.input_width * dim_;
    for (const Run& run : runs_) {
      if ((run.x - sum_columns_.begin) % widest != 0) continue;
      const std::int64_t offset = layer_.input.at(group_, run.n, run.y, depth.begin) + run.x;
      load({kInputChannel, layer_.input.column * element_bytes_, dim_, input_scale()},
           operands_.input + offset * element_bytes_,
           emulator::scratchpad(input_base_ + block * input_block_rows() + run.input_row, depth.count,
                                std::min(widest, sum_columns_.end() - run.x)));
    }
  }

  float input_scale() const { return layer_.function == StoreFunction::kNone ? 1 : operands_.input_scale; }

  void load_input(std::int64_t block) {
    if (layer_.transposes_input) {
      for (const std::int64_t end = std::min(block + tiling_.input_width, blocks(kInputs)); block < end; ++block)
        load_transposed_input(block);
      return;
    }
    const Range part = channels(is_dense() ? kInputs : kOutputs, block, tiling_.input_width);
    const std::int64_t top = layer_.rows.position(sum_rows_.begin, tile_[kKernelRows].begin);
    const std::int64_t left = layer_.columns.position(sum_columns_.begin, tile_[kKernelColumns].begin);
    const std::vector<Range> lines = entries_to_load(plan_.rows, {sum_rows_.count, tile_[kKernelRows].count},
                                                     {plan_.sum_height, tiling_.sizes[kKernelRows]});
    const std::vector<Range> stretches =
        entries_to_load(plan_.columns, {sum_columns_.count, tile_[kKernelColumns].count},
                        {plan_.sum_width, tiling_.sizes[kKernelColumns]});
    const auto load_line = [&](std::int64_t n, std::int64_t y) {
      const std::int64_t row = block * input_block_rows() + (n * plan_.window_height + y) * plan_.window_width;
      for (const auto [x, count] : stretches) {
        load_pixels({.channel = kInputChannel, .block_stride = input_block_rows(), .scale = input_scale()},
                    tile_[kBatch].begin + n, top + y * plan_.rows.positions_per_entry(),
                    left + x * plan_.columns.positions_per_entry(), part,
                    emulator::scratchpad(input_base_ + row + x, count, part.count));
      }
    };
    for (std::int64_t n = 0; n < tile_[kBatch].count; ++n) {
      for (const Range range : lines) {
        for (std::int64_t y = range.begin; y < range.end(); ++y) load_line(n, y);
      }
    }
  }

  // One block of a tile's weights.
  struct Step {
    std::int64_t output_block = 0;
    std::int64_t r = 0;
    std::int64_t s = 0;
    std::int64_t input_block = 0;
  };

  std::int64_t weight_block_rows() const {
    return tiling_.sizes[kKernelRows] * tiling_.sizes[kKernelColumns] * plan_.depth;
  }

  // Within the tile.
  std::int64_t weight_row(const Step& step) const {
    return step.output_block * weight_block_rows() + (step.r * tiling_.sizes[kKernelColumns] + step.s) * plan_.depth +
           step.input_block * dim_;
  }

  // A scratchpad row holds D inputs of one output channel, so a wide load spans blocks of inputs.
  void load_transposed_weights(const Step& step) {
    if (step.input_block % tiling_.weight_width != 0) return;
    const Range part = channels(kOutputs, step.output_block);
    const Range depth = channels(kInputs, step.input_block, tiling_.weight_width);
    load({kWeightChannel, layer_.weights.column * element_bytes_, dim_},
         operands_.weights + (layer_.weights.at(group_, 0, 0, part.begin) + depth.begin) * element_bytes_,
         emulator::scratchpad(weight_base_ + weight_row(step), part.count, depth.count));
  }

  // Loads `weight_width` blocks at the first of them, and nothing at the others.
  void load_weights(const Step& step) {
    if (weights_are_loaded_) return;
    if (layer_.transposes_weights) return load_transposed_weights(step);
    if (step.output_block % tiling_.weight_width != 0) return;
    const Range part = channels(kOutputs, step.output_block, tiling_.weight_width);
    const Range depth = is_dense() ? channels(kInputs, step.input_block) : Range{0, plan_.depth};
    const std::int64_t tap =
        (tile_[kKernelRows].begin + step.r) * layer_.columns.taps + tile_[kKernelColumns].begin + step.s;
    const std::int64_t offset = layer_.weights.at(group_, 0, 0, tap * layer_.depth(plan_.hardware) + depth.begin);
    load({kWeightChannel, layer_.weights.column * element_bytes_, weight_block_rows()},
         operands_.weights + (offset + part.begin) * element_bytes_,
         emulator::scratchpad(weight_base_ + weight_row(step), depth.count, part.count));
  }

  // Initialises `input_width` blocks of the accumulator with the bias, the addend or a copy's input.
  void start_sums(std::int64_t first) {
    const Range part = channels(kOutputs, first, tiling_.input_width);
    // The first source overwrites, and each further one adds in a round of its own.
    std::size_t round = 0;
    if (layer_.kind == LayerKind::kCopy) {
      for (const Run& run : runs_) {
        load_pixels({kInputChannel, 0, sum_block_rows_, operands_.input_scale, true}, run.n,
                    layer_.rows.position(run.y, 0), layer_.columns.position(run.x, 0), part,
                    sums(run, first, part.count));
      }
      ++round;
    }
    if (layer_.has_bias || clears_sums()) {
      const std::vector<Run> runs = joined([](const Run&) { return 0; }, 0);
      const std::int64_t widest = plan_.hardware.max_columns(emulator::kSumBytes);
      for (std::int64_t at = 0; at < part.count; at += widest) {
        const std::int64_t channel = group_ * layer_.outputs + part.begin + at;
        for (const Run& run : runs) {
          load_in_round(round, {kSumChannel, 0, sum_block_rows_},
                        layer_.has_bias ? operands_.bias + channel * emulator::kSumBytes : 0,
                        sums(run, first + at / dim_, std::min(widest, part.count - at)).adding(round > 0));
        }
      }
      ++round;
    }
    if (layer_.addend) load_addend(round, first, part);
  }

  void load_addend(std::size_t round, std::int64_t first, Range part) {
    const std::int64_t bytes = layer_.addend_bytes(plan_.hardware);
    const std::int64_t widest = plan_.hardware.max_columns(bytes);
    const emulator::LoadConfig config{kSumChannel, layer_.addend->column * bytes, sum_block_rows_,
                                      layer_.adds_sums ? 1 : operands_.addend_scale, !layer_.adds_sums};
    for (std::int64_t at = 0; at < part.count; at += widest) {
      for (const Run& run : runs_) {
        load_in_round(round, config,
                      operands_.addend + (layer_.addend->at(group_, run.n, run.y, run.x) + part.begin + at) * bytes,
                      sums(run, first + at / dim_, std::min(widest, part.count - at)).adding(round > 0));
      }
    }
  }

  // The hardware's loop for convolutions always adds, so without a bias it loads zeros.
  bool clears_sums() const { return tiling_.phased != 0 && layer_.kind != LayerKind::kCopy && !layer_.addend; }

  // The writer of a resident input stores only its pixels. The padding is loaded when its channels are first used.
  void pad_resident_input(std::int64_t block) {
    const std::int64_t widest = line_channels(plan_.hardware);
    const std::int64_t first = block - block % (widest / dim_);
    const std::int64_t base = resident_input_->plane_row(group_, first);
    if (!padded_planes_.insert(base).second) return;
    const std::int64_t columns = std::min(widest, resident_input_->channels() - first * dim_);
    for (const auto [begin, end] : resident_input_->padding()) {
      for (std::int64_t row = begin; row < end; row += dim_) {
        load({kInputChannel, 0, resident_input_->plane_rows()}, layer_.pads_with_value ? operands_.padding : 0,
             emulator::scratchpad(base + row, std::min(dim_, end - row), columns));
      }
    }
  }

  // The scratchpad row from which a step's runs count.
  std::int64_t input_of(const Step& step) {
    const std::int64_t in_tile = is_dense() ? step.input_block : step.output_block;
    if (!resident_input_) {
      return input_base_ + in_tile * input_block_rows() + step.r * layer_.rows.dilation * plan_.window_width +
             step.s * layer_.columns.dilation;
    }
    const std::int64_t block = tile_[is_dense() ? kInputs : kOutputs].begin / dim_ + in_tile;
    pad_resident_input(block);
    return resident_input_->plane_row(group_, block) +
           resident_input_->tap(tile_[kKernelRows].begin + step.r, tile_[kKernelColumns].begin + step.s);
  }

  void multiply(const Step& step, bool adds) {
    const std::int64_t width = channels(kOutputs, step.output_block).count;
    const std::int64_t depth = is_dense() ? channels(kInputs, step.input_block).count : width;
    const Block weights = emulator::scratchpad(weight_base_ + weight_row(step), depth, width);
    const std::int64_t first = input_of(step);
    for (const Run& run : multiplied_runs_) {
      const Block input = emulator::scratchpad(first + run.input_row, run.count, depth);
      const Block to = sums(run, step.output_block, width).adding(adds);
      &run == multiplied_runs_.data() ? out_.multiply(input, weights, to) : out_.multiply_again(input, to);
    }
  }

  // Each load comes just before its first use, unless the tile is phased and all loads come first.
  void multiply_tile(bool starts) {
    const Ring::Place input = inputs_.place(group_, trip_, plan_.trips);
    const Ring::Place weights = weights_.place(group_, trip_, plan_.trips);
    input_base_ = plan_.input_row(input.slot);
    weight_base_ = plan_.weight_row(weights.slot);
    weights_are_loaded_ = weights.is_loaded;
    const std::int64_t input_blocks = blocks(is_dense() ? kInputs : kOutputs);
    std::int64_t loaded_blocks = input.is_loaded || finds_input_loaded_ ? input_blocks : 0;
    std::int64_t started_blocks = starts ? 0 : blocks(kOutputs);
    const auto prepare = [&](std::int64_t output_block, std::int64_t input_block) {
      // A bias and an addend need a fence between them, so all blocks start together and share one.
      if (layer_.has_bias && layer_.addend) output_block = blocks(kOutputs) - 1;
      for (; started_blocks <= output_block; started_blocks += tiling_.input_width) start_sums(started_blocks);
      for (; loaded_blocks <= input_block; loaded_blocks += tiling_.input_width) load_input(loaded_blocks);
    };

    list_steps();
    if (tiling_.phased != 0) {
      prepare(blocks(kOutputs) - 1, input_blocks - 1);
      for (const Step& step : steps_) load_weights(step);
      weights_are_loaded_ = true;
    }
    const bool overwrites = starts && !layer_.has_bias && !layer_.addend && !clears_sums();
    const std::size_t together = tiling_.outputs_first != 0 ? 1 : blocks(kOutputs);
    for (std::size_t first = 0; first < steps_.size(); first += together) {
      const std::span steps = std::span(steps_).subspan(first, together);
      for (const Step& step : steps) load_weights(step);
      for (const Step& step : steps) {
        prepare(step.output_block, is_dense() ? step.input_block : step.output_block);
        finish_loads();
        multiply(step, !overwrites || step.r + step.s + step.input_block > 0);
      }
    }
  }

  void list_steps() {
    const std::int64_t taps = tile_[kKernelRows].count * tile_[kKernelColumns].count;
    const std::int64_t inputs = blocks(kInputs);
    const std::int64_t outputs = blocks(kOutputs);
    steps_.clear();
    for (std::int64_t i = 0; i < taps * inputs * outputs; ++i) {
      const bool outputs_first = tiling_.outputs_first != 0;
      const std::int64_t tap = (outputs_first ? i / inputs : i / outputs) % taps;
      steps_.push_back({outputs_first ? i / inputs / taps : i % outputs, tap / tile_[kKernelColumns].count,
                        tap % tile_[kKernelColumns].count, outputs_first ? i % inputs : i / outputs / taps});
    }
  }

  emulator::Activation activation() const {
    using enum emulator::Activation;
    if (layer_.function == StoreFunction::kGelu) return kGelu;
    if (layer_.function == StoreFunction::kLayerNorm) return kLayerNorm;
    return operands_.relu && layer_.function == StoreFunction::kNone ? kRelu : kNone;
  }

  // It must follow CONFIG_ST, which turns softmax off.
  void configure_normaliser() {
    if (layer_.function == StoreFunction::kNone) return;
    const auto [b, c, ln2, inverse_ln2] = operands_.constants;
    const bool softmax = layer_.function == StoreFunction::kSoftmax;
    out_.configure(emulator::NormaliserConfig{.softmax = softmax, .constant = ln2, .b = b, .c = c});
    if (softmax) {
      out_.configure(
          emulator::NormaliserConfig{.softmax = true, .sets_inverse = true, .constant = inverse_ln2, .b = b, .c = c});
    }
  }

  void store(const emulator::StoreConfig& config, std::uint64_t to, Block from) {
    if (std::exchange(store_config_, config) != config) {
      out_.configure(config);
      configure_normaliser();
    }
    if (resident_output_ && from.gather() == emulator::Gather::kNothing) return store_resident(to, config.stride, from);
    out_.store(to, layer_.stores_sums ? from.raw() : from);
  }

  // One instruction for each stretch of pixels that the reader's padding does not interrupt.
  void store_resident(std::uint64_t to, std::int64_t stride, Block from) {
    const auto row_of = [&](std::int64_t pixel) {
      return resident_output_->row_at(to - operands_.output + pixel * stride);
    };
    for (std::int64_t first = 0, count = 0; first < from.rows; first += count) {
      const std::int64_t row = row_of(first);
      for (count = 1; first + count < from.rows && row_of(first + count) == row + count;) ++count;
      out_.store_to_scratchpad(row, moved(from, first, count, from.columns));
    }
  }

  // In blocks. A store to the scratchpad takes one.
  std::int64_t store_width() const { return resident_output_ ? 1 : tiling_.store_width; }

  void store_tile() {
    const std::int64_t sharing = layer_.channels_per_scale(plan_.hardware);
    const std::vector<Run> runs =
        joined([&](const Run& run) { return layer_.output.at(0, run.n, run.y, run.x); }, layer_.output.column);
    emulator::StoreConfig config{.stride = layer_.output.column * layer_.output_bytes(plan_.hardware),
                                 .scale = operands_.store_scales.front(),
                                 .activation = activation()};
    if (layer_.normalises()) {
      for (const Run& run : runs_) {
        for (std::int64_t i = 0; i < run.count; ++i)
          store_normalised(config, {run.n, run.y, run.x + i, 1, run.sum_row + i});
      }
      return;
    }
    for (std::int64_t block = 0; block < blocks(kOutputs);) {
      Range part = channels(kOutputs, block, store_width());
      if (sharing > 0) {
        part.count = std::min(part.count, sharing - part.begin % sharing);
        config.scale = operands_.store_scales[group_ * ceil_div(layer_.outputs, sharing) + part.begin / sharing];
      } else if (layer_.scaling == Scaling::kPerChannel) {
        const Range scales{group_ * layer_.outputs + part.begin, part.count};
        if (scales.begin != scales_.begin || scales.count != scales_.count)
          out_.column_scales(operands_.channel_scales + scales.begin * sizeof(emulator::ColumnScale), scales.count);
        scales_ = scales;
      }
      if (layer_.pool) {
        store_pooled(config, block, part);
      } else {
        for (const Run& run : runs) store(config, output_address(run, part.begin), sums(run, block, part.count));
      }
      block += ceil_div(part.count, dim_);
    }
  }

  // A pixel's channels pass the normaliser three times: twice for its statistics, and then on their way to memory.
  void store_normalised(const emulator::StoreConfig& config, const Run& pixel) {
    using enum emulator::Gather;
    using Passes = std::array<std::pair<emulator::Gather, emulator::Gather>, 3>;
    constexpr Passes kSoftmax{{{kMax, kMax}, {kSumExp, kInverseSumExp}, {kNothing, kNothing}}};
    constexpr Passes kLayerNorm{{{kSum, kMean}, {kVariance, kInverseDeviation}, {kNothing, kNothing}}};
    for (const auto& [continuing, ending] : layer_.function == StoreFunction::kSoftmax ? kSoftmax : kLayerNorm) {
      const std::int64_t width = ending == kNothing ? store_width() : tiling_.store_width;
      for (std::int64_t block = 0; block < blocks(kOutputs); block += width) {
        const Range part = channels(kOutputs, block, width);
        store(config, output_address(pixel, part.begin),
              sums(pixel, block, part.count).gathering(part.end() == layer_.outputs ? ending : continuing));
      }
    }
  }

  // One row at a time, since an instruction cannot name an output wider than 255 pixels.
  void store_pooled(emulator::StoreConfig config, std::int64_t block, Range part) {
    const auto& [rows, columns] = *layer_.pool;
    for (std::int64_t n = 0; n < tile_[kBatch].count; ++n) {
      for (std::int64_t y = tile_[kRows].begin; y < tile_[kRows].end(); ++y) {
        const Range source = sums_under(rows, {y, 1});
        config.pooling = {.stride = rows.stride,
                          .size = rows.taps,
                          .top_pad = source.begin - rows.position(y, 0),
                          .left_pad = sum_columns_.begin - columns.position(tile_[kColumns].begin, 0),
                          .output_width = tile_[kColumns].count,
                          .pooled_rows = 1,
                          .pooled_columns = tile_[kColumns].count,
                          .source_rows = source.count,
                          .source_columns = sum_columns_.count};
        const Run run{tile_[kBatch].begin + n, y, tile_[kColumns].begin, 1,
                      (n * sum_rows_.count + source.begin - sum_rows_.begin) * sum_columns_.count};
        store(config, output_address(run, part.begin), sums(run, block, part.count));
      }
    }
  }

  const TilePlan& plan_;
  const Layer& layer_;
  const Tiling& tiling_;
  const Operands& operands_;
  const std::int64_t dim_;
  const std::int64_t element_bytes_;
  const bool finds_input_loaded_;
  const Resident* const resident_input_;
  const Resident* const resident_output_;
  emulator::Assembler out_;

  // The machine's state, which is tracked to skip redundant loads and configuration.
  Ring inputs_;
  Ring weights_;
  std::array<std::optional<emulator::LoadConfig>, emulator::kLoadChannels> load_configs_;
  std::optional<emulator::StoreConfig> store_config_;
  Range scales_;
  std::unordered_set<std::int64_t> padded_planes_;  // By their first rows.
  std::int64_t sum_tiles_ = 0;

  // The current tile.
  std::int64_t group_ = 0;
  PerLoop trip_{};
  std::array<Range, kTileLoops.size()> tile_;
  Range sum_rows_;
  Range sum_columns_;
  std::int64_t input_base_ = 0;
  std::int64_t weight_base_ = 0;
  std::int64_t sum_base_ = 0;
  std::int64_t sum_block_rows_ = 0;
  bool weights_are_loaded_ = false;
  std::vector<Run> runs_;
  std::vector<Run> multiplied_runs_;
  std::vector<Step> steps_;
  std::array<std::vector<Load>, 2> later_rounds_;
};

}  // namespace

void emit_layer(const TilePlan& plan, const Operands& operands, emulator::Sink& sink, Input input,
                const Residents& residents) {
  Emitter(plan, operands, sink, input, residents).emit();
}

}  // namespace tilewright::accelerator
