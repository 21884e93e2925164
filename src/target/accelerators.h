// Accelerators as targets. Their cycles do not depend on the machine that counts them, so neither does the target.
#pragma once

#include "accelerator/emulator/hardware.h"
#include "target/target.h"

namespace tilewright {

Target accelerator_target(const emulator::Hardware& hardware);
emulator::Hardware hardware_of(const Target& accelerator);

}  // namespace tilewright
