// What a session keeps for an accelerator. Only the routine that runs a region fills it, so a library for a CPU links
// nothing of src/accelerator.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tilewright/driver.h"

namespace tilewright {

struct DeviceSlot {
  struct Occupant {
    virtual ~Occupant() = default;
  };

  std::optional<tilewright_driver> driver;  // Without one, the emulator runs.
  std::mutex mutex;
  std::vector<std::unique_ptr<Occupant>> idle;
};

// A copy, with its timeout filled in. Throws RunError if it is incomplete.
tilewright_driver checked_driver(const tilewright_driver* given);

}  // namespace tilewright
