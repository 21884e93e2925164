// What a worker does for an accelerator: it checks candidates on the functional engine, and runs whole models.
#pragma once

#include <functional>
#include <map>

#include "measure/worker/protocol.h"
#include "runtime/core/routine.h"

namespace tilewright {

// As `find_routine`, but it also knows the driver's routine.
Routine find_routine_or_driver(std::string_view name);

class EmulationBench {
 public:
  // `on_progress` is called often while a stream runs.
  explicit EmulationBench(std::function<void()> on_progress) : on_progress_(std::move(on_progress)) {}

  static bool accepts(const Request& request) { return !request.emulation.hardware.empty(); }
  // The candidate must leave all of memory as the reference does. The reply has no times.
  Reply answer(const Request& request);

 private:
  std::optional<Failure> run(const Emulation& emulation, const KernelImage& program, Bytes& memory) const;

  std::function<void()> on_progress_;
  std::map<std::uint64_t, Bytes> expected_;  // By Setting::id.
  std::size_t expected_bytes_ = 0;
};

}  // namespace tilewright
