// One model on one target, as a search sees it. Each backend implements this (see compiler/backend.h).
#pragma once

#include <memory>

#include "database/keys.h"
#include "graph/rewrites/plan.h"
#include "graph/search_space.h"
#include "measure/library.h"
#include "search/kernels/evaluator.h"
#include "support/error.h"
#include "target/target.h"

namespace tilewright {

struct SampleInputs {
  std::vector<NamedArrays> sets;  // One for each set of sizes that is tuned.
  bool are_generated = true;
};

class Tunable {
 public:
  virtual ~Tunable() = default;

  virtual const Target& target() const = 0;
  virtual std::string model_name() const = 0;
  virtual GraphKey graph_key() const = 0;

  // The tasks that the backend runs under a plan, at all the sizes that are tuned, in order of first use. Counts are
  // for one run at each set of sizes.
  virtual std::vector<WorkloadUse> workloads(const Plan& plan) const = 0;

  // These take any of those workloads.
  virtual std::shared_ptr<const SearchSpace> space(const Workload& workload) const = 0;
  // Null if it cannot run at its typical sizes. `has_run` says whether it has, inside the model.
  virtual std::unique_ptr<Evaluator> evaluator(const Workload& workload, bool has_run) const = 0;
  // Only for a target that has exact costs.
  virtual double exact_cost(const Workload& workload, const Schedule& schedule) const;

  // Whether a schedule that won for a like workload may be built without a trial.
  virtual bool lends_schedules() const = 0;

  // For races and comparisons: every run of it draws the same random numbers as the reference interpreter.
  virtual Library build_to_compare(const Plan& plan) const = 0;
  virtual SampleInputs sample_inputs() const = 0;
};

inline double Tunable::exact_cost(const Workload& /*workload*/, const Schedule& /*schedule*/) const {
  throw InternalError("only a target with exact costs is asked for them");
}

}  // namespace tilewright
