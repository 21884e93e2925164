// The sizes and delays of one accelerator. Times are in cycles, and the defaults are those of gemmini16.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright::emulator {

// Sums are int32 for int8 elements, and float32 for float32 ones.
enum class Element : std::uint8_t { kInt8, kFloat32 };

enum class TimingStatus : std::uint8_t { kFitted, kExtrapolated, kHypothetical, kUnchecked };

inline constexpr std::int64_t kSumBytes = 4;

struct Hardware {
  std::string name = "gemmini16";  // For display only: no part of the hash.
  Element element = Element::kInt8;
  bool extensions = false;  // X_SCALES and X_LUT.
  bool normaliser = false;  // Stores can apply softmax, layer normalisation and GELU.
  bool transposer = false;  // A multiply can transpose either operand.

  std::int64_t dim = 16;  // D: the side of the array, and the elements in a row of either memory.
  std::int64_t scratchpad_kib = 256;
  std::int64_t accumulator_kib = 64;
  std::int64_t banks = 4;  // Of the scratchpad, each a contiguous range of rows.
  std::int64_t bus_bytes = 16;
  std::int64_t line_bytes = 64;

  std::int64_t read_gap = 7;  // The least time between two requests to memory.
  std::int64_t write_gap = 6;
  std::int64_t mem_latency = 47;
  std::int64_t drain = 44;    // From a multiply's last row to its results.
  std::int64_t min_rows = 4;  // A multiply of fewer rows takes as long as one of this many.
  std::int64_t tile_gap = 200;
  std::int64_t launch = 1000;
  std::int64_t loads_in_flight = 2;
  std::int64_t stores_in_flight = 2;
  std::int64_t computes_in_flight = 8;
  std::int64_t clock_mhz = 1000;  // For display only.

  std::int64_t element_bytes() const { return element == Element::kInt8 ? 1 : 4; }
  std::int64_t scratchpad_rows() const { return scratchpad_kib * 1024 / (dim * element_bytes()); }
  std::int64_t accumulator_rows() const { return accumulator_kib * 1024 / (dim * kSumBytes); }
  std::int64_t bank_rows() const { return scratchpad_rows() / banks; }
  std::int64_t accumulator_bank_rows() const { return accumulator_rows() / 2; }

  // The widest load or store of values of this many bytes: element_bytes(), or kSumBytes for raw sums.
  std::int64_t max_columns(std::int64_t value_bytes) const {
    return dim > line_bytes / value_bytes ? dim : line_bytes / value_bytes;
  }

  bool operator==(const Hardware&) const = default;
};

// One number of a Hardware, with its key in files and its limits.
struct HardwareField {
  std::string_view key;
  std::int64_t Hardware::* member;
  std::int64_t least;
  std::int64_t most;
  bool power_of_two = false;
};
std::span<const HardwareField> hardware_fields();

std::vector<Hardware> presets();
std::optional<Hardware> find_preset(std::string_view name);

// Why no such machine can exist, naming the key and its value. The engines take only hardware that can.
std::optional<std::string> why_impossible(const Hardware& hardware);

// Derived from the parameters, so that a hardware file cannot claim to be validated when it is not.
TimingStatus timing_status(const Hardware& hardware);
std::string_view to_text(TimingStatus status);

// Everything but the name as plain numbers, for bytecode and workers. Decoding fails for impossible hardware.
std::vector<std::int64_t> to_words(const Hardware& hardware);
std::optional<Hardware> hardware_from_words(std::span<const std::int64_t> words);

}  // namespace tilewright::emulator
