// Accelerators as targets. Their cycles do not depend on the machine that counts them, so neither does the target.
#pragma once

#include "accelerator/emulator/hardware.h"
#include "target/target.h"

namespace tilewright {

inline constexpr std::string_view kAcceleratorBackend = "accelerator";

Target accelerator_target(const emulator::Hardware& hardware);
// Null if the target is of another kind. It lasts as long as `target`.
const emulator::Hardware* hardware_of(const Target& target);

}  // namespace tilewright
