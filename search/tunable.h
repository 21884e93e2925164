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

// A task of a planned graph.
struct PlannedStep {
  std::string site;  // This and the next are of its output.
  std::string layout;
  std::vector<std::string> inputs;     // Their sites.
  std::vector<std::string> workloads;  // Workload::id(), at each set of sizes.
};

struct PlannedGraph {
  std::vector<PlannedStep> steps;
  Rewrites
      decisions;  // Each rewrite that changes the graph's tasks, at each site where it could, with what was chosen.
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

  // Nothing if a search may not change the plan's rewrites.
  virtual std::optional<PlannedGraph> planned_graph(const Plan& /*plan*/) const { return std::nullopt; }

  // These take any of those workloads.
  virtual std::shared_ptr<const SearchSpace> space(const Workload& workload) const = 0;
  // Null if it cannot run at its typical sizes. `has_run` says whether it has, inside the model.
  virtual std::unique_ptr<Evaluator> evaluator(const Workload& workload, bool has_run) const = 0;
  // Only for a target that has exact costs.
  virtual double exact_cost(const Workload& workload, const Schedule& schedule) const;

  // Whether a schedule that won for a like workload may be built without a trial.
  virtual bool lends_schedules() const = 0;

  // Whether a search ends with a race of whole builds. Otherwise the workloads' own costs are added up.
  virtual bool races_builds() const { return true; }
  // The CPU that drives an accelerator, which has tasks of its own. One Plan holds the schedules of both.
  virtual const Tunable* host() const { return nullptr; }

  // For races and comparisons: every run of it draws the same random numbers as the reference interpreter.
  virtual Library build_to_compare(const Plan& plan) const = 0;
  virtual SampleInputs sample_inputs() const = 0;
};

inline double Tunable::exact_cost(const Workload& /*workload*/, const Schedule& /*schedule*/) const {
  throw InternalError("only a target with exact costs is asked for them");
}

}  // namespace tilewright
