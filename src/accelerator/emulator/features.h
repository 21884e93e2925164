// The optional parts of an accelerator, with their keys in files and in a driver's settings.
#pragma once

#include <array>
#include <string_view>

#include "accelerator/emulator/hardware.h"

namespace tilewright::emulator {

struct Feature {
  std::string_view key;
  bool Hardware::* member;
};

// Built libraries hold a bit for each in this order, so a new one goes last.
inline constexpr auto kFeatures = std::to_array<Feature>({
    {"extensions", &Hardware::extensions},
    {"normaliser", &Hardware::normaliser},
    {"transposer", &Hardware::transposer},
});

}  // namespace tilewright::emulator
