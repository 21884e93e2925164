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

// MVOUT_SPAD came with later versions of Gemmini. It has no key of its own, so it is no part of a hardware's hash.
inline bool stores_to_scratchpad(const Hardware& hardware) {
  return hardware.extensions || (hardware.normaliser && hardware.transposer);
}

}  // namespace tilewright::emulator
