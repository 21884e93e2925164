// Tunes a model. A run has three parts:
//   1. A PlanSearch chooses the graph whose tasks are tuned, which also shows where the model spends its time.
//   2. Rounds of trials go to the workloads with the most to gain (kernels/budget.h). In a round, each WorkloadSearch
//      asks its Proposer for schedules; they compile on all cores; then the Runner's workers time them. Where those
//      have the same cores, nothing else runs meanwhile. Otherwise the next round compiles.
//   3. The PlanSearch tries the best schedules inside the model, and logs the plan that builds follow.
#pragma once

#include "database/log.h"
#include "measure/runner.h"
#include "search/tunable.h"

namespace tilewright {

struct SearchContext {
  CostModel cost_model;  // What a guided search starts from.
  std::uint64_t seed = 0;
  std::shared_ptr<Runner> workers;  // Without these, the tuner starts one worker of its own.
  Seconds timeout{10};              // For that worker.
};

// Each trial is in the log as soon as it ends, so an exception (such as Interrupted) loses none.
// The result lacks what the log has to be asked for: the layout policy and the tasks.
TuneResult tune(const Tunable& model, const Log& log, const TuneOptions& options, const SearchContext& context = {});

}  // namespace tilewright
