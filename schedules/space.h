// The schedules of one workload on one target. This is all that a search sees of the compiler.
// A Space is cheap to copy, and may be used from several threads at once.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/workload.h"
#include "ir/kernel.h"
#include "schedules/schedule.h"
#include "support/random.h"
#include "target/target.h"

namespace tilewright {

// Raised when kernels change enough that times measured before and after cannot be compared.
inline constexpr int kCodeGeneratorVersion = 3;

class Space {
 public:
  Space(Workload workload, Target target);

  // Chosen without measuring, by rules of thumb and the shipped cost model. It is the same on every machine.
  Schedule default_schedule() const;

  // The rules' first choice in each other form that they think well of. No mutation leads from one form to another.
  std::vector<Schedule> other_forms() const;

  // These give legal schedules only, but two different ones may lower to the same kernel (see `fingerprint`).
  Schedule sample(Rng& rng) const;
  Schedule mutate(const Schedule& schedule, Rng& rng) const;
  Schedule cross(const Schedule& a, const Schedule& b, Rng& rng) const;
  // Those that differ in one decision, by one step.
  std::vector<Schedule> neighbours(const Schedule& schedule) const;

  // Why a schedule from elsewhere, such as a log, is not legal here.
  std::optional<std::string> objection(const Schedule& schedule) const;

  // The part of `objection` that is about accuracy. No such schedule is ever proposed or lowered.
  std::optional<std::string> inexactness(const Schedule& schedule) const;

  // Whether a legal schedule is not worth a trial, since by a rough estimate it does several times the work it needs
  // to.
  bool is_hopeless(const Schedule& schedule) const;

  // Facts about the loop nests, in the order of `feature_names`. Much cheaper than `lower`.
  std::vector<float> features(const Schedule& schedule) const;
  static std::span<const std::string> feature_names();

  Kernel lower(const Schedule& schedule) const;

  // How far a float output may be from the default's, as a share of that output's largest magnitude.
  double tolerance(const Schedule& schedule) const;

 private:
  Schedule predicted_best() const;

  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tilewright
