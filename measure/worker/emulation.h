// Checks an accelerator's candidates on the functional engine.
#pragma once

#include <functional>
#include <map>

#include "measure/worker/protocol.h"

namespace tilewright {

// The same bytes in the tuner and in any worker. Floats are small whole numbers, so that sums are exact in any order.
Bytes initial_memory(const Emulation& emulation);

class EmulationBench {
 public:
  // `on_progress` is called often while a stream runs.
  explicit EmulationBench(std::function<void()> on_progress) : on_progress_(std::move(on_progress)) {}

  // The candidate must leave all of memory as the reference does. The reply has no times.
  Reply answer(const Request& request);

 private:
  std::optional<Failure> run(const Emulation& emulation, const KernelImage& program, Bytes& memory) const;

  std::function<void()> on_progress_;
  std::map<std::uint64_t, Bytes> expected_;  // By Setting::id.
  std::size_t expected_bytes_ = 0;
};

}  // namespace tilewright
