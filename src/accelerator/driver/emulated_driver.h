// The emulator, as a driver like any other.
#pragma once

#include "tilewright/driver.h"

namespace tilewright {

// The default of every built library. It has no clock.
const tilewright_driver& emulated_driver();
// It also counts each program's cycles, and reports their time at the hardware's clock rate.
const tilewright_driver& clocked_emulated_driver();

}  // namespace tilewright
