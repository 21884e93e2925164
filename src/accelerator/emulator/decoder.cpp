#include "accelerator/emulator/decoder.h"

#include <bit>

#include "accelerator/emulator/features.h"

namespace tilewright::emulator {
namespace {

using enum FaultKind;

// The configuration of an instruction that says nothing else.
template <typename Config>
Config exactly(const Config& config, const Instruction& instruction, const char* limits) {
  if (encode(config) != instruction) trap(kUnknownMode, limits, ", and reserved bits must be 0");
  return config;
}

}  // namespace

Decoder::Decoder(const Hardware& hardware)
    : dim_(hardware.dim),
      element_bytes_(hardware.element_bytes()),
      most_elements_(hardware.max_columns(element_bytes_)),
      most_sums_(hardware.max_columns(kSumBytes)),
      scratchpad_rows_(hardware.scratchpad_rows()),
      accumulator_rows_(hardware.accumulator_rows()),
      accumulator_bank_rows_(hardware.accumulator_bank_rows()),
      has_extensions_(hardware.extensions),
      has_normaliser_(hardware.normaliser),
      has_transposer_(hardware.transposer),
      stores_to_scratchpad_(stores_to_scratchpad(hardware)) {}

void Decoder::configure(const Instruction& instruction) {
  switch (static_cast<ConfigKind>(kConfigKind.of(instruction.rs1))) {
    case ConfigKind::kExecute:
      return configure_execute(instruction);
    case ConfigKind::kLoad: {
      const LoadConfig config = exactly(decode_load_config(instruction), instruction,
                                        "CONFIG_LD needs a channel below 3, a stride below 2^63 and 1 in rs1[15:8]");
      loads_[config.channel] = config;
      return;
    }
    case ConfigKind::kStore:
      store_ = exactly(decode_store_config(instruction), instruction, "CONFIG_ST has an unknown field");
      if (store_->activation > Activation::kRelu && !has_normaliser_)
        trap(kUnknownMode, "CONFIG_ST has no activation but ReLU, since this hardware has no normaliser");
      return;
    case ConfigKind::kNormaliser:
      return configure_normaliser(instruction);
  }
}

void Decoder::configure_execute(const Instruction& instruction) {
  const ExecuteConfig config = exactly(decode_execute_config(instruction), instruction,
                                       "CONFIG_EX must be weight-stationary, with a scale of 1");
  if ((config.transposes_a || config.transposes_weights) && !has_transposer_)
    trap(kUnknownMode, "CONFIG_EX can have no transposes, since this hardware has no transposer");
  if (config.transposes_a && config.transposes_weights) trap(kUnknownMode, "only one operand can be transposed");
  execute_ = config;
}

void Decoder::configure_normaliser(const Instruction& instruction) {
  if (instruction == kUnencodable)
    trap(kUnknownMode, "this is the CONFIG that the assembler writes when a value is too large for its field");
  if (!has_normaliser_) trap(kUnknownMode, "CONFIG_NORM needs hardware with a normaliser");
  const NormaliserConfig config =
      exactly(decode_normaliser_config(instruction), instruction, "CONFIG_NORM has two slots of statistics");
  normaliser_.slot = config.slot;
  if (config.only_selects_slot) return;
  if (config.softmax) {
    const Activation before = store_config().activation;
    if (before != Activation::kNone && before != Activation::kSoftmax)
      trap(kUnknownMode, "softmax must follow a CONFIG_ST without an activation");
    store_->activation = Activation::kSoftmax;
  } else if (store_ && store_->activation == Activation::kSoftmax) {
    store_->activation = Activation::kNone;
  }
  normaliser_.b = config.b;
  normaliser_.c = config.c;
  (config.sets_inverse ? normaliser_.inverse_ln2 : normaliser_.ln2) = config.constant;
  has_constants_ = true;
}

void Decoder::check_normalising(Gather gather) {
  const Activation activation = store_->activation;
  if (gather == Gather::kNothing && activation <= Activation::kRelu) return;
  if (store_->pooling.stride != 0) trap(kUnknownMode, "a store through the normaliser cannot pool");
  if (!has_constants_ && (gather >= Gather::kSumExp || activation == Activation::kGelu))
    trap(kUnsetConfiguration, "no CONFIG_NORM has set the normaliser's constants");
  Activation& gathered = gathered_[normaliser_.slot];
  if (gather == Gather::kInverseDeviation) gathered = Activation::kLayerNorm;
  if (gather == Gather::kInverseSumExp) gathered = Activation::kSoftmax;
  if (gather != Gather::kNothing || activation == Activation::kGelu) return;
  if (gathered != activation) trap(kUnsetConfiguration, "slot ", normaliser_.slot, " has no statistics for this store");
  if (scaled_columns_ != 0) trap(kUnknownMode, "a row's statistics set its scale, so X_SCALES must be off");
}

const LoadConfig& Decoder::load_config(int channel) const {
  if (!loads_[channel]) trap(kUnsetConfiguration, "no CONFIG_LD has set up channel ", channel);
  return *loads_[channel];
}

const StoreConfig& Decoder::store_config() const {
  if (!store_) trap(kUnsetConfiguration, "MVOUT comes before any CONFIG_ST");
  return *store_;
}

Transfer Decoder::transfer_of(std::uint64_t address, std::int64_t stride, const Block& block, bool moves_sums,
                              std::int64_t group_stride) const {
  const Transfer transfer{.address = address,
                          .stride = static_cast<std::uint64_t>(stride),
                          .block = block,
                          .value_bytes = moves_sums ? kSumBytes : element_bytes_,
                          .moves_sums = moves_sums,
                          .groups = (block.columns + dim_ - 1) >> std::countr_zero<std::uint64_t>(dim_),
                          .group_stride = group_stride};
  check_rows("the block", block, transfer.rows_of(transfer.groups - 1).last());
  return transfer;
}

Transfer Decoder::decode_load(const Instruction& instruction, const LoadConfig& config) const {
  const Block block = Block::decode(instruction.rs2);
  const bool moves_sums = block.in_accumulator() && !config.narrow;
  check_size("the block", block, dim_, moves_sums ? most_sums_ : most_elements_);
  return transfer_of(instruction.rs1, config.stride, block, moves_sums, config.block_stride);
}

Transfer Decoder::decode_store(const Instruction& instruction) {
  const StoreConfig& config = store_config();
  Block block = Block::decode(instruction.rs2);
  const bool moves_sums = block.in_accumulator() && block.is_raw();
  const bool passes_normaliser = has_normaliser_ && block.in_accumulator() && !moves_sums;
  const Gather gather = passes_normaliser ? block.gather() : Gather::kNothing;
  if (passes_normaliser) {
    block = block.gathering(Gather::kNothing);
    check_normalising(gather);
  }
  if (const Pooling& pooling = config.pooling; pooling.stride != 0) {
    if (moves_sums) trap(kUnknownMode, "raw sums cannot be pooled");
    if (pooling.size == 0 || pooling.pooled_rows == 0 || pooling.pooled_columns == 0) {
      trap(kUnknownMode, "the pooling window or its result is empty");
    }
    block.rows = pooling.source_rows * pooling.source_columns;
    check_size("the pooled image", block, block.rows, dim_);
    // Gemmini makes other instructions wait for a pooling store only up to the end of the bank where it starts.
    const std::int64_t last_row = block.row() + block.rows - 1;
    if (block.in_accumulator() && block.row() < accumulator_bank_rows_ && last_row >= accumulator_bank_rows_) {
      trap(kPoolAcrossBanks, "the pooled image has rows ", block.row(), " to ", last_row,
           ", but the accumulator's second bank starts at row ", accumulator_bank_rows_);
    }
  } else {
    check_size("the block", block, dim_, moves_sums ? most_sums_ : most_elements_);
  }
  if (instruction.rs1 == 0) trap(kOutOfRange, "address 0 is reserved");
  if (block.in_accumulator() && !moves_sums && scaled_columns_ != 0 && block.columns > scaled_columns_) {
    trap(kUnsetConfiguration, "the block has ", block.columns, " columns, but X_SCALES gave ", scaled_columns_);
  }
  Transfer store = transfer_of(instruction.rs1, config.stride, block, moves_sums, dim_);
  store.normaliser = passes_normaliser ? &normaliser_ : nullptr;
  store.gather = gather;
  return store;
}

// Gemmini makes other instructions wait for as many consecutive rows as the block has. So a larger step, or a block
// wider than the array, would write rows that nothing waits for.
Transfer Decoder::decode_scratchpad_store(const Instruction& instruction) {
  if (!stores_to_scratchpad_)
    trap(kUnknownFunct, "MVOUT_SPAD needs hardware that has it, as gemmini16-transformer and edge16");
  const Block from = Block::decode(instruction.rs2);
  if (!from.in_accumulator() || from.is_raw() || from.gather() != Gather::kNothing)
    trap(kUnknownMode, "MVOUT_SPAD stores only scaled values from the accumulator");
  if (store_config().pooling.stride != 0) trap(kUnknownMode, "MVOUT_SPAD cannot pool");
  if (kSpadStride.of(instruction.rs1) != 1) trap(kUnknownMode, "MVOUT_SPAD needs a stride of 1");
  check_size("the block", from, dim_, dim_);
  const Block to = scratchpad(kSpadAddress.of(instruction.rs1), from.rows, from.columns);
  check_in_scratchpad("the destination", to);
  check_rows("the destination", to, to.row() + to.rows - 1);
  Transfer store = decode_store(instruction);
  store.address = 0;
  store.destination = to;
  return store;
}

TableLoad Decoder::decode_table(const Instruction& instruction) {
  const bool is_lut = instruction.funct == Funct::kLut;
  if (!has_extensions_) trap(kNoExtensions, is_lut ? "X_LUT" : "X_SCALES", " needs hardware that has them, as edge16");
  const bool is_on = instruction.rs1 != 0;
  if (is_lut) return {instruction.rs1, is_on ? kLutBytes : 0};
  if (is_on && instruction.rs2 == 0) trap(kUnknownMode, "the table of scales is empty");
  if (is_on && std::cmp_greater(instruction.rs2, most_elements_)) {
    trap(kOversizedBlock, "the table has ", instruction.rs2, " scales, but at most ", most_elements_, " fit");
  }
  scaled_columns_ = is_on ? static_cast<std::int64_t>(instruction.rs2) : 0;
  return {instruction.rs1, scaled_columns_ * std::int64_t{sizeof(ColumnScale)}};
}

}  // namespace tilewright::emulator
