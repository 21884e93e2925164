// The schedules of one layer on one accelerator: what Space is for a CPU. It may be used from several threads at once.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "accelerator/emulator/assembler.h"
#include "accelerator/emulator/timing.h"
#include "accelerator/partition/layer.h"
#include "graph/search_space.h"

namespace tilewright {

// The cycles that a layer would roughly take once tuned, or nothing if it cannot fit the hardware.
std::optional<double> rough_cycles(const Layer& layer, const emulator::Hardware& hardware);

// A memory layout for timing a layer alone, in which it takes the same cycles as anywhere in a model.
struct LayerArena {
  Operands operands;
  std::int64_t table_bytes = 0;  // All that is not an image or a weight lies below this address.
  std::int64_t bytes = 0;
};
LayerArena arena_for(const Layer& layer, const emulator::Hardware& hardware);

class LayerSpace final : public SearchSpace {
 public:
  // The layer must fit.
  LayerSpace(std::shared_ptr<const Layer> layer, emulator::Hardware hardware);

  // The baseline.
  Schedule default_schedule() const override;

  Schedule sample(Rng& rng) const override;
  Schedule mutate(const Schedule& schedule, Rng& rng) const override;
  Schedule cross(const Schedule& a, const Schedule& b, Rng& rng) const override;

  std::optional<std::string> objection(const Schedule& schedule) const override;
  std::vector<float> features(const Schedule& schedule) const override;

  void emit(const Schedule& schedule, const Operands& operands, emulator::Sink& sink) const;
  // Runs the timing engine.
  emulator::Statistics statistics(const Schedule& schedule) const;

 private:
  std::shared_ptr<const Layer> layer_;
  emulator::Hardware hardware_;
};

}  // namespace tilewright
