// Counts a program's cycles in one pass, without touching data. It finds every fault but those that depend on memory
// or on lanes: an address outside the arena, an unwritten lane and a missing FENCE.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "accelerator/emulator/assembler.h"
#include "accelerator/emulator/fault.h"
#include "accelerator/emulator/hardware.h"
#include "accelerator/emulator/statistics.h"

namespace tilewright::emulator {

struct TimingOptions {
  std::int64_t cycle_limit = std::numeric_limits<std::int64_t>::max();  // Stops at the first batch that passes it.
  std::vector<Tensor> tensors;   // Ranges to count bytes for. A transfer belongs to each that holds its address.
  std::int64_t trace_limit = 0;  // How many events to keep, from the start.
};

class TimingEngine final : public Sink {
 public:
  explicit TimingEngine(const Hardware& hardware, TimingOptions options = {});
  ~TimingEngine() override;

  bool consume(std::span<const Instruction> instructions) override;
  // What follows is another program. It pays for a launch of its own, and finds the cache as this one leaves it.
  void relaunch();

  // These describe the stream so far, so they may be read between layers.
  std::int64_t cycles() const;
  Statistics statistics() const;
  std::span<const TraceEvent> trace() const;
  bool over_limit() const;
  const std::optional<Fault>& fault() const;

 private:
  class Model;
  std::unique_ptr<Model> model_;
};

}  // namespace tilewright::emulator
