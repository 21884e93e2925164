#include "accelerator/emulator/hardware.h"

#include <algorithm>
#include <array>
#include <bit>

#include "accelerator/emulator/features.h"
#include "accelerator/emulator/words.h"

namespace tilewright::emulator {
namespace {

constexpr std::int64_t kLongestDelay = 1'000'000;

// Built libraries and hashes depend on this order, so a new field goes last.
constexpr auto kFields = std::to_array<HardwareField>({
    {"dim", &Hardware::dim, 2, 256, true},
    {"scratchpad_kib", &Hardware::scratchpad_kib, 1, 65536},
    {"accumulator_kib", &Hardware::accumulator_kib, 1, 65536},
    {"banks", &Hardware::banks, 1, 64},
    {"bus_bytes", &Hardware::bus_bytes, 1, 1024, true},
    {"line_bytes", &Hardware::line_bytes, 4, 1024, true},
    {"read_gap", &Hardware::read_gap, 1, kLongestDelay},
    {"write_gap", &Hardware::write_gap, 1, kLongestDelay},
    {"mem_latency", &Hardware::mem_latency, 0, kLongestDelay},
    {"drain", &Hardware::drain, 0, kLongestDelay},
    {"min_rows", &Hardware::min_rows, 1, 256},
    {"tile_gap", &Hardware::tile_gap, 0, kLongestDelay},
    {"launch", &Hardware::launch, 0, kLongestDelay},
    {"loads_in_flight", &Hardware::loads_in_flight, 1, 64},
    {"stores_in_flight", &Hardware::stores_in_flight, 1, 64},
    {"computes_in_flight", &Hardware::computes_in_flight, 1, 64},
    {"clock_mhz", &Hardware::clock_mhz, 1, 100'000},
});

// The engines keep a few words for each row.
constexpr std::int64_t kMostRows = 1 << 20;

std::optional<std::string> why_memory_is_impossible(std::string_view key, std::int64_t kib, std::int64_t row_bytes,
                                                    std::int64_t least_rows) {
  const std::int64_t rows = kib * 1024 / row_bytes;
  if (rows >= least_rows && rows <= kMostRows) return std::nullopt;
  return words("'", key, "' is ", kib, ", which is ", rows, " rows of ", row_bytes, " bytes, but this array needs ",
               least_rows, " to ", kMostRows, " rows");
}

}  // namespace

std::span<const HardwareField> hardware_fields() { return kFields; }

std::vector<Hardware> presets() {
  return {
      {},
      {.name = "gemmini16-small", .scratchpad_kib = 64, .accumulator_kib = 32},
      {.name = "gemmini32", .dim = 32, .scratchpad_kib = 128, .drain = 76},
      {.name = "gemmini4-fp32", .element = Element::kFloat32, .dim = 4, .drain = 20},
      {.name = "gemmini16-transformer", .normaliser = true, .transposer = true},
      {.name = "edge16", .extensions = true},
      {.name = "edge64",
       .extensions = true,
       .dim = 64,
       .scratchpad_kib = 2048,
       .accumulator_kib = 512,
       .bus_bytes = 64,
       .read_gap = 2,
       .write_gap = 2,
       .drain = 140},
  };
}

std::optional<Hardware> find_preset(std::string_view name) {
  for (const Hardware& preset : presets()) {
    if (preset.name == name) return preset;
  }
  return std::nullopt;
}

std::optional<std::string> why_impossible(const Hardware& hardware) {
  for (const HardwareField& field : kFields) {
    const std::int64_t value = hardware.*field.member;
    if (value < field.least || value > field.most ||
        (field.power_of_two && !std::has_single_bit(static_cast<std::uint64_t>(value)))) {
      return words("'", field.key, "' is ", value, ", but must be ", field.power_of_two ? "a power of two " : "",
                   "from ", field.least, " to ", field.most);
    }
  }
  // The least that one multiply needs: a block each of inputs, weights and sums.
  if (auto why = why_memory_is_impossible("scratchpad_kib", hardware.scratchpad_kib,
                                          hardware.dim * hardware.element_bytes(), 2 * hardware.dim)) {
    return why;
  }
  if (auto why = why_memory_is_impossible("accumulator_kib", hardware.accumulator_kib, hardware.dim * kSumBytes,
                                          hardware.dim)) {
    return why;
  }
  if (hardware.scratchpad_rows() % hardware.banks != 0) {
    return words("'banks' is ", hardware.banks, ", which does not divide the ", hardware.scratchpad_rows(),
                 " rows of the scratchpad");
  }
  if (hardware.bus_bytes > hardware.line_bytes) {
    return words("'bus_bytes' is ", hardware.bus_bytes, ", which is more than 'line_bytes', ", hardware.line_bytes);
  }
  if (hardware.extensions && hardware.element != Element::kInt8) {
    return "'extensions' is true, but they work on int8 and 'element' is float32";
  }
  if (hardware.normaliser && hardware.element != Element::kInt8) {
    return "'normaliser' is true, but it works on integers and 'element' is float32";
  }
  return std::nullopt;
}

TimingStatus timing_status(const Hardware& hardware) {
  if (hardware.extensions) return TimingStatus::kHypothetical;
  if (hardware.normaliser || hardware.transposer) return TimingStatus::kUnchecked;
  const Hardware fitted{.name = hardware.name, .clock_mhz = hardware.clock_mhz};
  return hardware == fitted ? TimingStatus::kFitted : TimingStatus::kExtrapolated;
}

std::string_view to_text(TimingStatus status) {
  constexpr std::array<std::string_view, 4> kNames = {"fitted to RTL data", "extrapolated", "hypothetical",
                                                      "unchecked"};
  return kNames[static_cast<std::size_t>(status)];
}

std::vector<std::int64_t> to_words(const Hardware& hardware) {
  std::vector<std::int64_t> numbers = {static_cast<std::int64_t>(hardware.element), 0};
  for (std::size_t bit = 0; bit < kFeatures.size(); ++bit) numbers[1] |= hardware.*kFeatures[bit].member ? 1 << bit : 0;
  for (const HardwareField& field : kFields) numbers.push_back(hardware.*field.member);
  return numbers;
}

std::optional<Hardware> hardware_from_words(std::span<const std::int64_t> words) {
  if (words.size() != 2 + kFields.size()) return std::nullopt;
  Hardware hardware{.name = "custom", .element = words[0] == 0 ? Element::kInt8 : Element::kFloat32};
  for (std::size_t bit = 0; bit < kFeatures.size(); ++bit) hardware.*kFeatures[bit].member = (words[1] >> bit & 1) != 0;
  for (std::size_t i = 0; i < kFields.size(); ++i) hardware.*kFields[i].member = words[2 + i];
  if (why_impossible(hardware)) return std::nullopt;
  for (const Hardware& preset : presets()) {
    if (std::ranges::equal(to_words(preset), words)) return preset;
  }
  return hardware;
}

}  // namespace tilewright::emulator
