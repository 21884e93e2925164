// How an accelerator that multiplies bytes may compute a layer. All but the first cost time, so only an error budget
// asks for them. They are to an accelerator what graph/arithmetic.h is to a CPU, and logs store their names likewise.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace tilewright {

struct Precision {
  std::string_view name;
  // Channels of the input whose values are small get finer steps, and their weights make up for that.
  bool smooths = false;
  // The CPU rounds the input, with steps that suit the very values, and gets the sums back unrounded.
  bool is_wide = false;
  // A second byte holds what rounding to the first one lost. Each such half takes one more pass through the array.
  bool splits_inputs = false;
  bool splits_weights = false;
  bool is_on_cpu = false;
};

inline constexpr auto kPrecisions = std::to_array<Precision>({
    {.name = "int8"},
    {.name = "int8-smoothed", .smooths = true},
    {.name = "int8-rows", .is_wide = true},
    {.name = "int16-inputs", .is_wide = true, .splits_inputs = true},
    {.name = "int16-weights", .is_wide = true, .splits_weights = true},
    {.name = "int16", .is_wide = true, .splits_inputs = true, .splits_weights = true},
    {.name = "float32", .is_on_cpu = true},
});

inline constexpr const Precision& kPlainPrecision = kPrecisions.front();
inline constexpr const Precision& kSmoothedPrecision = kPrecisions[1];
inline constexpr const Precision& kCpuPrecision = kPrecisions.back();

// Null for an unknown name.
inline const Precision* find_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisions, name, &Precision::name);
  return found == kPrecisions.end() ? nullptr : found;
}

}  // namespace tilewright
