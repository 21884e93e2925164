// Accelerators as targets. Their cycles do not depend on the machine that counts them, so neither does the target.
// A real device is a target of its own: the same hardware with the name that its driver gives, and measured times.
#pragma once

#include "accelerator/emulator/hardware.h"
#include "target/target.h"

namespace tilewright {

inline constexpr std::string_view kAcceleratorBackend = "accelerator";

Target accelerator_target(const emulator::Hardware& hardware);
// The accelerator `target` as this device. A CPU stays as it is.
Target on_device(const Target& target, const std::string& device);
// Empty for the emulator, and for a CPU.
std::string device_of(const Target& target);
// Null if the target is of another kind. It lasts as long as `target`.
const emulator::Hardware* hardware_of(const Target& target);

}  // namespace tilewright
