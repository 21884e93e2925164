#include "accelerator/driver/hardware_settings.h"

#include <algorithm>
#include <string_view>

#include "accelerator/emulator/features.h"

namespace tilewright {
namespace {

using emulator::Hardware;
using emulator::HardwareField;
using emulator::kFeatures;

constexpr std::string_view kElementBytes = "element_bytes";

bool apply(std::string_view key, std::int64_t value, Hardware& hardware) {
  const std::span<const HardwareField> fields = emulator::hardware_fields();
  if (const auto field = std::ranges::find(fields, key, &HardwareField::key); field != fields.end()) {
    hardware.*field->member = value;
    return true;
  }
  if (const auto* feature = std::ranges::find(kFeatures, key, &emulator::Feature::key); feature != kFeatures.end()) {
    hardware.*feature->member = value != 0;
    return true;
  }
  hardware.element = value == 1 ? emulator::Element::kInt8 : emulator::Element::kFloat32;
  return key == kElementBytes && value == hardware.element_bytes();
}

}  // namespace

// Every key is a literal, so a zero byte follows it.
// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage)
std::vector<tilewright_hardware_setting> settings_of(const Hardware& hardware) {
  std::vector<tilewright_hardware_setting> settings{{kElementBytes.data(), hardware.element_bytes()}};
  for (const auto& [key, member] : kFeatures) settings.push_back({key.data(), hardware.*member ? 1 : 0});
  for (const HardwareField& field : emulator::hardware_fields())
    settings.push_back({field.key.data(), hardware.*field.member});
  return settings;
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

std::optional<Hardware> hardware_from_settings(std::span<const tilewright_hardware_setting> settings) {
  Hardware hardware;
  for (const auto& [key, value] : settings) {
    if (key == nullptr || !apply(key, value, hardware)) return std::nullopt;
  }
  return emulator::why_impossible(hardware) ? std::nullopt : std::optional(hardware);
}

}  // namespace tilewright
