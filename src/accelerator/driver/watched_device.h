// Runs regions through a driver that may fail or hang.
//
// The driver is called on another thread, and sees only copies of the caller's tensors. So when one of its calls
// outlasts its timeout, the caller can leave that thread behind and go on. The thread closes the device if the call
// ever returns. After any failure, the next run opens the device anew.
#pragma once

#include <memory>

#include "accelerator/driver/region_runner.h"
#include "runtime/core/device_slot.h"

namespace tilewright {

class WatchedDevice final : public DeviceSlot::Occupant {
 public:
  explicit WatchedDevice(const tilewright_driver& driver);
  // Waits for the driver's `close`, up to the timeout.
  ~WatchedDevice() override;

  // Throws RunError.
  void run(const RegionCall& call);

 private:
  class Errand;

  void carry_out();

  tilewright_driver driver_;
  std::unique_ptr<Errand> errand_;  // It holds the open device from one run to the next.
};

}  // namespace tilewright
