// The instruction decoder that both engines share. It keeps the configuration and turns instructions into operations
// whose on-chip rows are known to exist, so the engines agree on what is legal.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "accelerator/emulator/fault.h"
#include "accelerator/emulator/hardware.h"
#include "accelerator/emulator/instruction.h"
#include "accelerator/emulator/normaliser.h"
#include "accelerator/emulator/words.h"

namespace tilewright::emulator {

// Ends the stream at the current instruction. Only for use below Decoder::run, which catches it.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void trap(FaultKind kind, const Parts&... parts) {
  throw Fault{.kind = kind, .detail = words(parts...)};
}

// Evenly spaced rows of an on-chip memory, at least one.
struct Rows {
  std::int64_t first = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;

  std::int64_t operator[](std::int64_t i) const { return first + i * step; }
  std::int64_t last() const { return (*this)[count - 1]; }
};

struct Transfer {
  std::uint64_t address = 0;
  std::uint64_t stride = 0;
  Block block;  // When pooling, its rows are all the pixels of the source image.
  std::int64_t value_bytes = 0;
  bool moves_sums = false;  // Unscaled, instead of elements.
  std::int64_t groups = 0;  // Of up to D columns.
  std::int64_t group_stride = 0;
  // Of a store of values from the accumulator, on hardware with a normaliser.
  const NormaliserState* normaliser = nullptr;
  Gather gather = Gather::kNothing;
  Block destination{};  // Of a store to the scratchpad, which has no address.

  Rows rows_of(std::int64_t group) const { return {block.row() + group * group_stride, block.rows}; }
  Rows destination_rows() const { return {destination.row(), destination.rows}; }
  std::int64_t row_bytes() const { return block.columns * value_bytes; }
};

struct Multiply {
  Block a;
  Block weights;  // Those that the array holds, if they are not new.
  Block sums;
  bool has_new_weights = false;
  ExecuteConfig strides;

  // As the blocks lie in the scratchpad.
  Rows a_rows() const { return {a.row(), strides.transposes_a ? a.columns : a.rows, strides.a_stride}; }
  Rows weight_rows() const { return {weights.row(), strides.transposes_weights ? weights.columns : weights.rows}; }
  std::int64_t a_lanes() const { return strides.transposes_a ? a.rows : a.columns; }
  std::int64_t weight_lanes() const { return strides.transposes_weights ? weights.rows : weights.columns; }
  Rows sum_rows() const { return {sums.row(), sums.rows, strides.c_stride}; }
};

struct TableLoad {
  std::uint64_t address = 0;
  std::int64_t bytes = 0;  // Zero turns the table off.
};

class Decoder {
 public:
  explicit Decoder(const Hardware& hardware);

  // Hands each operation to `engine`, which may trap too. False from the first fault on.
  template <typename Engine>
  bool run(std::span<const Instruction> instructions, Engine& engine) {
    if (fault_) return false;
    try {
      for (const Instruction& instruction : instructions) {
        dispatch(instruction, engine);
        ++index_;
      }
    } catch (Fault& fault) {
      fault.index = index_;
      fault_ = std::move(fault);
    }
    return !fault_;
  }

  // Of the current instruction, and so the number of those that are done.
  std::int64_t index() const { return index_; }
  const std::optional<Fault>& fault() const { return fault_; }

 private:
  template <typename Engine>
  void dispatch(const Instruction& instruction, Engine& engine) {
    switch (instruction.funct) {
      case Funct::kConfig:
        return configure(instruction);
      case Funct::kMvin0:
      case Funct::kMvin1:
      case Funct::kMvin2: {
        const LoadConfig& config = load_config(channel_of(instruction.funct));
        return engine.load(decode_load(instruction, config), config);
      }
      case Funct::kMvout:
        return engine.store(decode_store(instruction), store_config());
      case Funct::kMvoutSpad:
        return engine.store(decode_scratchpad_store(instruction), store_config());
      case Funct::kPreload:
        return preload(instruction);
      case Funct::kComputeNew:
      case Funct::kComputeKeep:
        return engine.multiply(decode_multiply(instruction));
      case Funct::kScales:
      case Funct::kLut:
        return engine.load_table(instruction.funct, decode_table(instruction));
      case Funct::kTile:
        if (instruction.rs1 > 1) trap(FaultKind::kUnknownMode, "TILE takes 0 or 1, not ", instruction.rs1);
        return engine.tile(instruction.rs1 == 1);
      case Funct::kFence:
        return engine.fence();
    }
    trap(FaultKind::kUnknownFunct, "no instruction has the number ", std::to_underlying(instruction.funct));
  }

  void configure(const Instruction& instruction);
  void configure_execute(const Instruction& instruction);
  void configure_normaliser(const Instruction& instruction);
  const LoadConfig& load_config(int channel) const;
  const StoreConfig& store_config() const;
  Transfer decode_load(const Instruction& instruction, const LoadConfig& config) const;
  Transfer decode_store(const Instruction& instruction);
  Transfer decode_scratchpad_store(const Instruction& instruction);
  void check_normalising(Gather gather);
  void preload(const Instruction& instruction);
  const Multiply& decode_multiply(const Instruction& instruction);
  TableLoad decode_table(const Instruction& instruction);

  Transfer transfer_of(std::uint64_t address, std::int64_t stride, const Block& block, bool moves_sums,
                       std::int64_t group_stride) const;
  static void check_size(const char* role, const Block& block, std::int64_t most_rows, std::int64_t most_columns);
  static void check_in_scratchpad(const char* role, const Block& block);
  void check_rows(const char* role, const Block& block, std::int64_t last_row) const;

  std::int64_t dim_;
  std::int64_t element_bytes_;
  std::int64_t most_elements_;  // In a row of a transfer.
  std::int64_t most_sums_;
  std::int64_t scratchpad_rows_;
  std::int64_t accumulator_rows_;
  std::int64_t accumulator_bank_rows_;
  bool has_extensions_;
  bool has_normaliser_;
  bool has_transposer_;
  bool stores_to_scratchpad_;

  std::optional<ExecuteConfig> execute_;
  std::array<std::optional<LoadConfig>, kLoadChannels> loads_;
  std::optional<StoreConfig> store_;
  NormaliserState normaliser_;
  bool has_constants_ = false;
  std::array<Activation, kStatisticsSlots> gathered_{};  // What each slot's statistics are for.
  std::int64_t scaled_columns_ = 0;
  Multiply multiply_;
  bool is_preloaded_ = false;

  std::int64_t index_ = 0;
  std::optional<Fault> fault_;
};

// Nine instructions in ten are a PRELOAD or a COMPUTE, so those are decoded inside each engine's loop.

[[gnu::always_inline]] inline void Decoder::check_size(const char* role, const Block& block, std::int64_t most_rows,
                                                       std::int64_t most_columns) {
  if (block.rows == 0 || block.columns == 0) trap(FaultKind::kUnknownMode, role, " is empty");
  if (block.rows > most_rows)
    trap(FaultKind::kOversizedBlock, role, " has ", block.rows, " rows, but at most ", most_rows, " fit");
  if (block.columns > most_columns) {
    trap(FaultKind::kOversizedBlock, role, " has ", block.columns, " columns, but at most ", most_columns, " fit");
  }
}

[[gnu::always_inline]] inline void Decoder::check_in_scratchpad(const char* role, const Block& block) {
  if (block.in_accumulator()) trap(FaultKind::kUnknownMode, role, " must be in the scratchpad");
}

[[gnu::always_inline]] inline void Decoder::check_rows(const char* role, const Block& block,
                                                       std::int64_t last_row) const {
  const bool in_accumulator = block.in_accumulator();
  if (!in_accumulator && (block.adds() || block.is_raw())) {
    trap(FaultKind::kUnknownMode, role, " is in the scratchpad, but has a flag of the accumulator");
  }
  const std::int64_t rows = in_accumulator ? accumulator_rows_ : scratchpad_rows_;
  if (last_row >= rows) {
    trap(FaultKind::kOutOfRange, role, " reaches row ", last_row, ", but the ",
         in_accumulator ? "accumulator" : "scratchpad", " has ", rows, " rows");
  }
}

[[gnu::always_inline]] inline void Decoder::preload(const Instruction& instruction) {
  if (is_preloaded_) trap(FaultKind::kUnpairedPreload, "the PRELOAD before this one has had no COMPUTE");
  multiply_.has_new_weights = !Block::decode(instruction.rs1).is_none();
  if (multiply_.has_new_weights) {
    const Block& weights = multiply_.weights = Block::decode(instruction.rs1);
    check_in_scratchpad("the weight block", weights);
    check_size("the weight block", weights, dim_, dim_);
  }
  multiply_.sums = Block::decode(instruction.rs2);
  if (!multiply_.sums.in_accumulator()) trap(FaultKind::kUnknownMode, "the destination must be in the accumulator");
  check_size("the destination", multiply_.sums, dim_, dim_);
  is_preloaded_ = true;
}

[[gnu::always_inline]] inline const Multiply& Decoder::decode_multiply(const Instruction& instruction) {
  if (!is_preloaded_) trap(FaultKind::kUnpairedPreload, "COMPUTE has no PRELOAD before it");
  if (!execute_) trap(FaultKind::kUnsetConfiguration, "COMPUTE comes before any CONFIG_EX");
  if (instruction.funct == Funct::kComputeNew) {
    if (!multiply_.has_new_weights) trap(FaultKind::kNoWeights, "the PRELOAD of this COMPUTE_NEW names none");
  } else {
    if (multiply_.has_new_weights)
      trap(FaultKind::kUnknownMode, "the PRELOAD of a COMPUTE_KEEP must have NONE for its weights");
    if (multiply_.weights.is_none()) trap(FaultKind::kNoWeights, "COMPUTE_KEEP comes before any COMPUTE_NEW");
  }
  if (!Block::decode(instruction.rs2).is_none())
    trap(FaultKind::kUnknownMode, "the second operand of COMPUTE must be NONE");
  multiply_.a = Block::decode(instruction.rs1);
  multiply_.strides = *execute_;
  if (multiply_.has_new_weights) check_rows("the weight block", multiply_.weights, multiply_.weight_rows().last());
  check_in_scratchpad("block A", multiply_.a);
  check_size("block A", multiply_.a, dim_, dim_);
  check_rows("block A", multiply_.a, multiply_.a_rows().last());
  check_rows("the destination", multiply_.sums, multiply_.sum_rows().last());
  is_preloaded_ = false;
  return multiply_;
}

}  // namespace tilewright::emulator
