#include "accelerator/emulator/instruction.h"

#include <array>
#include <bit>
#include <utility>

namespace tilewright::emulator {
namespace {

constexpr Bits kLowHalf{0, 32}, kScale{32, 32};
constexpr Bits kWeightStationary{2, 1}, kTransposesA{8, 1}, kTransposesWeights{9, 1}, kAStride{16, 16},
    kCStride{48, 16};
constexpr Bits kNarrow{2, 1}, kChannel{3, 2}, kPixelRepeats{8, 8}, kBlockStride{16, 16};
constexpr Bits kActivation{2, 2};
constexpr Bits kSlot{8, 8}, kSoftmax{16, 1}, kOnlySelects{17, 1}, kSetsInverse{18, 1}, kHighHalf{32, 32};

constexpr auto kPoolingFields = std::to_array<std::pair<Bits, std::int64_t Pooling::*>>({
    {{4, 2}, &Pooling::stride},
    {{6, 2}, &Pooling::size},
    {{8, 2}, &Pooling::top_pad},
    {{10, 2}, &Pooling::left_pad},
    {{24, 8}, &Pooling::output_width},
    {{32, 8}, &Pooling::pooled_rows},
    {{40, 8}, &Pooling::pooled_columns},
    {{48, 8}, &Pooling::source_rows},
    {{56, 8}, &Pooling::source_columns},
});

constexpr std::uint64_t kind_bits(ConfigKind kind) { return kConfigKind.with(std::to_underlying(kind)); }
constexpr std::uint64_t scale_bits(float scale) { return kScale.with(std::bit_cast<std::uint32_t>(scale)); }
float scale_of(std::uint64_t word) { return std::bit_cast<float>(static_cast<std::uint32_t>(kScale.of(word))); }

}  // namespace

Instruction encode(const ExecuteConfig& config) {
  if (!kAStride.holds(config.a_stride) || !kCStride.holds(config.c_stride)) return kUnencodable;
  return {Funct::kConfig,
          kind_bits(ConfigKind::kExecute) | kWeightStationary.with(1) | kTransposesA.with(config.transposes_a ? 1 : 0) |
              kTransposesWeights.with(config.transposes_weights ? 1 : 0) | kAStride.with(config.a_stride) |
              scale_bits(1),
          kCStride.with(config.c_stride)};
}

Instruction encode(const LoadConfig& config) {
  if (config.channel < 0 || config.channel >= kLoadChannels || config.stride < 0 ||
      !kBlockStride.holds(config.block_stride)) {
    return kUnencodable;
  }
  return {Funct::kConfig,
          kind_bits(ConfigKind::kLoad) | kNarrow.with(config.narrow ? 1 : 0) | kChannel.with(config.channel) |
              kPixelRepeats.with(1) | kBlockStride.with(config.block_stride) | scale_bits(config.scale),
          static_cast<std::uint64_t>(config.stride)};
}

Instruction encode(const StoreConfig& config) {
  if (!kLowHalf.holds(config.stride) || config.activation > Activation::kGelu) return kUnencodable;
  std::uint64_t rs1 = kind_bits(ConfigKind::kStore) | kActivation.with(std::to_underlying(config.activation));
  for (const auto& [bits, member] : kPoolingFields) {
    if (!bits.holds(config.pooling.*member)) return kUnencodable;
    rs1 |= bits.with(config.pooling.*member);
  }
  return {Funct::kConfig, rs1, kLowHalf.with(config.stride) | scale_bits(config.scale)};
}

Instruction encode(const NormaliserConfig& config) {
  if (config.slot < 0 || config.slot >= kStatisticsSlots) return kUnencodable;
  return {Funct::kConfig,
          kind_bits(ConfigKind::kNormaliser) | kSlot.with(config.slot) | kSoftmax.with(config.softmax ? 1 : 0) |
              kOnlySelects.with(config.only_selects_slot ? 1 : 0) | kSetsInverse.with(config.sets_inverse ? 1 : 0) |
              kHighHalf.with(static_cast<std::uint32_t>(config.constant)),
          kLowHalf.with(static_cast<std::uint32_t>(config.b)) | kHighHalf.with(static_cast<std::uint32_t>(config.c))};
}

ExecuteConfig decode_execute_config(const Instruction& instruction) {
  return {.a_stride = kAStride.of(instruction.rs1),
          .c_stride = kCStride.of(instruction.rs2),
          .transposes_a = kTransposesA.of(instruction.rs1) != 0,
          .transposes_weights = kTransposesWeights.of(instruction.rs1) != 0};
}

LoadConfig decode_load_config(const Instruction& instruction) {
  return {.channel = static_cast<int>(kChannel.of(instruction.rs1)),
          .stride = static_cast<std::int64_t>(instruction.rs2),
          .block_stride = kBlockStride.of(instruction.rs1),
          .scale = scale_of(instruction.rs1),
          .narrow = kNarrow.of(instruction.rs1) != 0};
}

StoreConfig decode_store_config(const Instruction& instruction) {
  StoreConfig config{.stride = kLowHalf.of(instruction.rs2),
                     .scale = scale_of(instruction.rs2),
                     .activation = static_cast<Activation>(kActivation.of(instruction.rs1))};
  for (const auto& [bits, member] : kPoolingFields) config.pooling.*member = bits.of(instruction.rs1);
  return config;
}

NormaliserConfig decode_normaliser_config(const Instruction& instruction) {
  return {.slot = static_cast<int>(kSlot.of(instruction.rs1)),
          .only_selects_slot = kOnlySelects.of(instruction.rs1) != 0,
          .softmax = kSoftmax.of(instruction.rs1) != 0,
          .sets_inverse = kSetsInverse.of(instruction.rs1) != 0,
          .constant = static_cast<std::int32_t>(kHighHalf.of(instruction.rs1)),
          .b = static_cast<std::int32_t>(kLowHalf.of(instruction.rs2)),
          .c = static_cast<std::int32_t>(kHighHalf.of(instruction.rs2))};
}

}  // namespace tilewright::emulator
