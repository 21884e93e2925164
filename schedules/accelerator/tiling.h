// An accelerator's schedule as a struct, and what it means for one layer: tiles, buffers and their places.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "accelerator/partition/layer.h"
#include "graph/schedule.h"

namespace tilewright::accelerator {

using emulator::Hardware;

inline constexpr std::int64_t kLongestStride = 65535;  // The limit of an instruction's stride fields, in rows.

// The loops over tiles. The first four are the output's, and the others reduce.
enum TileLoop : std::uint8_t { kBatch, kRows, kColumns, kOutputs, kKernelRows, kKernelColumns, kInputs };
inline constexpr std::array kTileLoops{kBatch, kRows, kColumns, kOutputs, kKernelRows, kKernelColumns, kInputs};
using PerLoop = std::array<std::int64_t, kTileLoops.size()>;

// How long an operand's tile stays in the scratchpad to be used again.
enum Keep : std::uint8_t {
  kKeepNothing,    // Every tile loads it anew.
  kKeepTile,       // Until its buffer is reused.
  kKeepReduction,  // There are buffers for a whole reduction.
  kKeepAll,        // There are enough that nothing is loaded twice.
};

// The defaults are the library's choices for a matrix product, and are what an absent decision means.
struct Tiling {
  PerLoop sizes{1, 1, 1, 1, 1, 1, 1};
  std::int64_t output_order = 0;     // Which permutation of the output loops, in lexicographic order.
  std::int64_t reduction_order = 0;  // And of the reduction loops, which are inside them.
  std::int64_t outputs_first = 0;    // Inside a tile: finish one block of outputs at a time, rather than of inputs.
  std::int64_t input_buffers = 2;
  std::int64_t weight_buffers = 2;
  std::int64_t sum_buffers = 2;
  std::int64_t keep_input = kKeepNothing;
  std::int64_t keep_weights = kKeepNothing;
  std::int64_t input_width = 1;  // Of a load or a store, in blocks of D channels.
  std::int64_t weight_width = 1;
  std::int64_t store_width = 1;
  // Inputs start at the bottom of the scratchpad and weights at its top. Otherwise that holds for each half.
  std::int64_t banks_apart = 0;
  std::int64_t phased = 0;       // A tile's loads, multiplies and stores do not overlap.
  std::int64_t tight = 0;        // Load only pixels that are read, and merge short rows into one instruction.
  std::int64_t short_first = 0;  // A row's remainder goes first, so that loading weights overlaps a full multiply.
  std::int64_t packed = 0;       // im2col along the width: kernel columns and channels share a scratchpad row.
};

// A decision other than a tile's size.
struct Decision {
  std::string_view name;
  std::int64_t Tiling::* member;
  std::int64_t least;
  std::int64_t most;  // Zero stands for the blocks in a line.

  std::int64_t most_on(const Hardware& hardware) const {
    return most > 0 ? most : line_channels(hardware) / hardware.dim;
  }
};
std::span<const Decision> decisions();

inline constexpr std::string_view kForm = "systolic";
Schedule to_schedule(const Tiling& tiling);
// Nothing if it has a form, a decision or a value that does not exist here.
std::optional<Tiling> to_tiling(const Schedule& schedule, const Hardware& hardware);

bool can_pack(const Layer& layer, const Hardware& hardware);
PerLoop extents_of(const Layer& layer, const Tiling& tiling);

// Which input pixels along one axis a tile holds in the scratchpad. Each is an entry.
struct WindowPlan {
  LayerAxis axis;
  bool is_gathered = false;  // One entry for each output, rather than for each input position.
  bool is_tight = false;

  std::int64_t entries(std::int64_t outputs, std::int64_t taps) const;
  std::int64_t positions_per_entry() const { return is_gathered ? axis.stride : 1; }
  std::int64_t entries_per_output() const { return is_gathered ? 1 : axis.stride; }
};

// The buffers of one operand.
struct Slots {
  std::array<bool, kTileLoops.size()> varies{};  // The loops that its tile depends on.
  bool keeps = false;
  std::int64_t count = 0;
  std::int64_t rows = 0;  // Of each.
};

// Rows of the scratchpad, up to but without `end`.
struct RowSpan {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

struct TilePlan {
  // Sizes past the layer's extents are clipped, and so are those of a pooled tile that passes one bank. A tile of
  // a layer that normalises has all the channels.
  TilePlan(const Layer& layer, const Tiling& given, const Hardware& hardware);

  // Why the hardware cannot run it, or empty.
  std::string_view misfit() const;

  // The scratchpad row where a buffer starts.
  std::int64_t input_row(std::int64_t slot) const;
  std::int64_t weight_row(std::int64_t slot) const;
  // Between the inputs and the weights, in the upper half if each half has both.
  RowSpan free_rows() const;
  // How often each tile of an operand is loaded.
  std::int64_t loads_of(const Slots& operand) const;
  // Whether no tile of the input is ever replaced.
  bool holds_whole_input() const { return input.keeps && input.count == layer.groups * tiles_inside(input, 0); }
  // A wide store needs its blocks D rows apart, so the accumulator holds D pixels at a time with all their channels.
  bool interleaves_sums() const { return tiling.store_width > 1; }

  const Layer& layer;
  const Hardware& hardware;
  Tiling tiling;
  PerLoop extents;
  PerLoop trips;
  std::array<TileLoop, kTileLoops.size()> order;  // Outermost first.
  WindowPlan rows;
  WindowPlan columns;

  // Of the largest tile:
  std::int64_t sum_height = 0;  // Before pooling.
  std::int64_t sum_width = 0;
  std::int64_t window_height = 0;
  std::int64_t window_width = 0;
  std::int64_t depth = 0;  // Rows of weights under one tap.
  std::int64_t sum_rows = 0;
  Slots input;
  Slots weights;

 private:
  void lay_out();
  void shrink_to_one_bank();
  std::int64_t tiles_inside(const Slots& operand, std::size_t level) const;
  void count_slots(Slots& operand, std::int64_t buffers, std::int64_t keep) const;
};

// What Gemmini's library would choose. Nothing if not even the smallest tile fits.
std::optional<Tiling> baseline_tiling(const Layer& layer, const Hardware& hardware);

}  // namespace tilewright::accelerator
