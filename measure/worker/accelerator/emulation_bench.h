// What a worker does for an accelerator's layer: it checks a candidate on the emulator, or checks and times it on the
// device of its driver.
#pragma once

#include <functional>
#include <map>

#include "accelerator/driver/device.h"
#include "measure/worker/protocol.h"
#include "runtime/core/routine.h"

namespace tilewright {

// As `find_routine`, but it also knows the accelerator's routine.
Routine find_routine_or_driver(std::string_view name);

class EmulationBench final : private DeviceObserver {
 public:
  // `on_progress` is called often while a stream runs.
  EmulationBench(std::optional<tilewright_driver> driver, std::function<void()> on_progress)
      : driver_(driver), on_progress_(std::move(on_progress)) {}

  static bool accepts(const Request& request) { return !request.emulation.hardware.empty(); }
  // The candidate must leave all of memory as the reference does. Only a device's reply has times.
  Reply answer(const Request& request);

 private:
  class Rig;

  bool on_progress(const char* function) override;
  Reply examine(const Request& request);
  const Bytes& expected_memory(const Request& request, Rig& rig);

  std::optional<tilewright_driver> driver_;
  std::function<void()> on_progress_;
  std::map<std::uint64_t, Bytes> expected_;  // By Setting::id.
  std::size_t expected_bytes_ = 0;
};

}  // namespace tilewright
