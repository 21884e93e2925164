// The weight-stationary subset of Gemmini's instruction set, in its own encoding. docs/emulator.md gives the meanings.
#pragma once

#include <cstdint>

namespace tilewright::emulator {

enum class Funct : std::uint8_t {
  kConfig = 0,
  kMvin1 = 1,
  kMvin0 = 2,
  kMvout = 3,
  kComputeNew = 4,
  kComputeKeep = 5,
  kPreload = 6,
  kMvin2 = 14,
  kMvoutSpad = 23,
  kScales = 64,  // This and the rest are not Gemmini's.
  kLut = 65,
  kTile = 100,
  kFence = 127,
};

struct Instruction {
  Funct funct = Funct::kFence;
  std::uint64_t rs1 = 0;
  std::uint64_t rs2 = 0;
  bool operator==(const Instruction&) const = default;
};

// Bits [low, low + width) of an operand.
struct Bits {
  int low;
  int width;
  constexpr std::int64_t most() const { return (std::int64_t{1} << width) - 1; }
  constexpr std::int64_t of(std::uint64_t word) const { return static_cast<std::int64_t>(word >> low) & most(); }
  constexpr bool holds(std::int64_t value) const { return value >= 0 && value <= most(); }
  // Saturates, so that a huge block cannot wrap around to a legal one.
  constexpr std::uint64_t with(std::int64_t value) const {
    return static_cast<std::uint64_t>(holds(value) ? value : most()) << low;
  }
};

// What an MVOUT does for the normaliser's statistics, in place of storing. The second of each pair also ends the row.
enum class Gather : std::uint8_t {
  kNothing,
  kSum,
  kMean,
  kVariance,
  kInverseDeviation,
  kMax,
  kSumExp,
  kInverseSumExp,
};
inline constexpr int kStatisticsSlots = 2;

// Rows of an on-chip memory. A block wider than the array continues in further rows, D columns at a time.
struct Block {
  static constexpr std::uint32_t kAccumulator = 1U << 31;
  static constexpr std::uint32_t kAdd = 1U << 30;  // Writing the accumulator adds to it.
  static constexpr std::uint32_t kRaw = 1U << 29;  // Reading the accumulator gives unscaled sums.
  static constexpr std::uint32_t kNone = 0xFFFFFFFF;
  static constexpr Bits kColumns{32, 16}, kRows{48, 16}, kGather{26, 3};

  std::uint32_t address = kNone;
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  constexpr bool is_none() const { return address == kNone; }
  constexpr bool in_accumulator() const { return (address & kAccumulator) != 0; }
  constexpr bool adds() const { return (address & kAdd) != 0; }
  constexpr bool is_raw() const { return (address & kRaw) != 0; }
  constexpr std::int64_t row() const { return address & (kRaw - 1); }

  constexpr Block adding(bool add = true) const { return {add ? address | kAdd : address, rows, columns}; }
  constexpr Block raw() const { return {address | kRaw, rows, columns}; }

  // Only for an MVOUT from the accumulator. Elsewhere these bits are part of the row.
  constexpr Gather gather() const { return static_cast<Gather>(kGather.of(address)); }
  constexpr Block gathering(Gather what) const {
    const std::uint64_t rest = address & ~kGather.with(kGather.most());
    return {static_cast<std::uint32_t>(rest | kGather.with(static_cast<std::int64_t>(what))), rows, columns};
  }

  constexpr std::uint64_t encode() const { return address | kColumns.with(columns) | kRows.with(rows); }
  static constexpr Block decode(std::uint64_t word) {
    return {static_cast<std::uint32_t>(word), kRows.of(word), kColumns.of(word)};
  }
};

constexpr Block scratchpad(std::int64_t row, std::int64_t rows, std::int64_t columns) {
  return {static_cast<std::uint32_t>(row), rows, columns};
}
constexpr Block accumulator(std::int64_t row, std::int64_t rows, std::int64_t columns) {
  return {static_cast<std::uint32_t>(row) | Block::kAccumulator, rows, columns};
}

// MVOUT_SPAD's first operand: the first row that it writes, and the step to the next.
inline constexpr Bits kSpadAddress{0, 32}, kSpadStride{32, 32};

enum class ConfigKind : std::uint8_t { kExecute = 0, kLoad = 1, kStore = 2, kNormaliser = 3 };
inline constexpr Bits kConfigKind{0, 2};
inline constexpr int kLoadChannels = 3;

// Strides in on-chip rows, up to 65,535.
struct ExecuteConfig {
  std::int64_t a_stride = 1;
  std::int64_t c_stride = 1;
  // The block then lies transposed in the scratchpad, and its rows and columns are still those of the product.
  bool transposes_a = false;
  bool transposes_weights = false;
  bool operator==(const ExecuteConfig&) const = default;
};

struct LoadConfig {
  int channel = 0;
  std::int64_t stride = 0;        // Bytes between rows in memory. Zero repeats a row.
  std::int64_t block_stride = 0;  // On-chip rows between groups of D columns, up to 65,535.
  float scale = 1;
  bool narrow = false;  // A load into the accumulator reads and scales elements, instead of reading sums.
  bool operator==(const LoadConfig&) const = default;
};

// Max-pooling of an image whose pixels are consecutive rows. Stride, size and pads go up to 3, the others to 255.
struct Pooling {
  std::int64_t stride = 0;  // Zero is off.
  std::int64_t size = 0;
  std::int64_t top_pad = 0;
  std::int64_t left_pad = 0;
  std::int64_t output_width = 0;  // Pixels between rows of the result in memory.
  std::int64_t pooled_rows = 0;
  std::int64_t pooled_columns = 0;
  std::int64_t source_rows = 0;
  std::int64_t source_columns = 0;
  bool operator==(const Pooling&) const = default;
};

// Softmax does not fit CONFIG_ST's field. It is kNone there, followed by a CONFIG_NORM that sets the third bit.
enum class Activation : std::uint8_t { kNone = 0, kRelu = 1, kLayerNorm = 2, kGelu = 3, kSoftmax = 4 };

struct StoreConfig {
  std::int64_t stride = 0;  // Bytes between rows in memory, below 2^32.
  float scale = 1;
  Activation activation = Activation::kNone;
  Pooling pooling;
  bool operator==(const StoreConfig&) const = default;
};

// CONFIG_NORM. The constants are those of accelerator/emulator/normaliser.h.
struct NormaliserConfig {
  int slot = 0;
  bool only_selects_slot = false;
  bool softmax = false;
  bool sets_inverse = false;  // Whether `constant` is inverse_ln2 or ln2.
  std::int32_t constant = 0;
  std::int32_t b = 0;
  std::int32_t c = 0;
  bool operator==(const NormaliserConfig&) const = default;
};

// An entry of X_SCALES' table. It replaces the store's scale for one column of the stored block.
struct ColumnScale {
  float scale = 1;
  std::int32_t zero_point = 0;
};
inline constexpr std::int64_t kLutBytes = 256;

// A value that its field cannot hold is never cut short: it gives an instruction that faults.
Instruction encode(const ExecuteConfig& config);
Instruction encode(const LoadConfig& config);
Instruction encode(const StoreConfig& config);
Instruction encode(const NormaliserConfig& config);

// No kind of configuration has all these bits.
inline constexpr Instruction kUnencodable{Funct::kConfig, 0xFF, 0};

// These read the fields that we know. An instruction that sets any other does not come back from encode() the same.
ExecuteConfig decode_execute_config(const Instruction& instruction);
LoadConfig decode_load_config(const Instruction& instruction);
StoreConfig decode_store_config(const Instruction& instruction);
NormaliserConfig decode_normaliser_config(const Instruction& instruction);

constexpr bool is_store(Funct funct) { return funct == Funct::kMvout || funct == Funct::kMvoutSpad; }
constexpr Funct mvin_funct(int channel) {
  return channel == 0 ? Funct::kMvin0 : channel == 1 ? Funct::kMvin1 : Funct::kMvin2;
}
constexpr int channel_of(Funct mvin) { return mvin == Funct::kMvin0 ? 0 : mvin == Funct::kMvin1 ? 1 : 2; }

}  // namespace tilewright::emulator
