// The schedules of one workload on one target. This is all that a search sees of how a backend compiles.
// A space may be used from several threads at once.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/schedule.h"
#include "support/random.h"

namespace tilewright {

class SearchSpace {
 public:
  virtual ~SearchSpace() = default;

  // Chosen without measuring, and the same on every machine.
  virtual Schedule default_schedule() const = 0;
  // A good first schedule in each other form. No mutation leads from one form to another.
  virtual std::vector<Schedule> other_forms() const { return {}; }

  // These give legal schedules only, but two different ones may compile to the same code.
  virtual Schedule sample(Rng& rng) const = 0;
  virtual Schedule mutate(const Schedule& schedule, Rng& rng) const = 0;
  virtual Schedule cross(const Schedule& a, const Schedule& b, Rng& rng) const = 0;
  // Those that differ in one decision, by one step, if the decisions' values have an order.
  virtual std::vector<Schedule> neighbours(const Schedule& /*schedule*/) const { return {}; }

  // Why a schedule from elsewhere, such as a log, is not legal here.
  virtual std::optional<std::string> objection(const Schedule& schedule) const = 0;
  // The part of `objection` that is about accuracy.
  virtual std::optional<std::string> inexactness(const Schedule& /*schedule*/) const { return std::nullopt; }
  // Whether a legal schedule rounds a few times as badly as a plain sum. A deep network can magnify that, so such a
  // schedule is no default, and tuning drops it if it moves the whole model's outputs.
  virtual bool rounds_coarsely(const Schedule& /*schedule*/) const { return false; }
  // Whether a legal schedule is not worth a trial, since it is estimated to do several times the necessary work.
  virtual bool is_hopeless(const Schedule& /*schedule*/) const { return false; }

  // What the cost model ranks schedules by. Much cheaper than compiling.
  virtual std::vector<float> features(const Schedule& schedule) const = 0;
};

}  // namespace tilewright
