// Hardware as a driver is told of it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "accelerator/emulator/hardware.h"
#include "tilewright/driver.h"

namespace tilewright {

std::vector<tilewright_hardware_setting> settings_of(const emulator::Hardware& hardware);
// Nothing if a key is unknown, or if no such hardware can exist. A key that is left out has gemmini16's value.
std::optional<emulator::Hardware> hardware_from_settings(std::span<const tilewright_hardware_setting> settings);

}  // namespace tilewright
