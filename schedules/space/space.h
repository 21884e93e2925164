// The schedules of one workload on one CPU, and the kernel that each gives. A Space is cheap to copy.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/search_space.h"
#include "graph/workload.h"
#include "ir/kernel.h"
#include "runtime/os/cpu_target.h"
#include "support/version.h"

namespace tilewright {

// In the time of a vector multiply-add.
struct Prospects {
  double least = 0;  // With the same multiplications, at the peak of the arithmetic or of the memory.
  double expected = 0;
};

class Space final : public SearchSpace {
 public:
  Space(Workload workload, CpuTarget target);

  // By rules of thumb and the shipped cost model.
  Schedule default_schedule() const override;
  std::vector<Schedule> other_forms() const override;
  Schedule sample(Rng& rng) const override;
  Schedule mutate(const Schedule& schedule, Rng& rng) const override;
  Schedule cross(const Schedule& a, const Schedule& b, Rng& rng) const override;
  std::vector<Schedule> neighbours(const Schedule& schedule) const override;
  std::optional<std::string> objection(const Schedule& schedule) const override;
  std::optional<std::string> inexactness(const Schedule& schedule) const override;
  bool rounds_coarsely(const Schedule& schedule) const override;
  bool is_hopeless(const Schedule& schedule) const override;

  // Facts about the loop nests, in the order of `feature_names`.
  std::vector<float> features(const Schedule& schedule) const override;
  static std::span<const std::string> feature_names();

  // By estimate. Nothing for a template's schedule.
  std::optional<Prospects> prospects(const Schedule& schedule) const;
  // The same task at sizes so much larger that a library should have a kernel for those too.
  std::optional<Workload> at_larger_sizes() const;

  Kernel lower(const Schedule& schedule) const;

  // How far a float output may be from the default's, as a share of that output's largest magnitude.
  double tolerance(const Schedule& schedule) const;

 private:
  Schedule predicted_best() const;

  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tilewright
