// The options, progress and result of a tuning run.
#pragma once

#include "tilewright/cost.h"
#include "tilewright/options.h"
#include "tilewright/tasks.h"

namespace tilewright {

enum class Strategy {
  kGuided,  // Evolves the best schedules so far, and lets the cost model pick among their offspring.
  kRandom,  // The control: samples of the same space.
};

struct TuneProgress {
  std::int64_t trials = 0;
  std::int64_t failed_trials = 0;
  double seconds = 0;
  double seconds_left = 0;
  Cost default_cost;    // Of one run of the untuned model.
  Cost estimated_cost;  // The same with the best schedules so far, from the kernels' own costs.

  double estimated_gain() const { return estimated_cost.amount > 0 ? default_cost.amount / estimated_cost.amount : 1; }
};

// These are called on the thread that tunes. To stop early, throw Interrupted from `on_trial`.
struct TuneObserver {
  std::function<void(const std::string&)> on_stage = [](const std::string&) {};
  Notes on_warning = [](const Message&) {};
  std::function<void(const TuneProgress&)> on_trial = [](const TuneProgress&) {};
};

// With neither limit, tuning stops when trials no longer pay.
struct TuneOptions {
  std::optional<std::int64_t> trials;  // New ones, over all tasks.
  std::optional<Seconds> time_budget;
  Strategy strategy = Strategy::kGuided;
  std::string cost_model;  // A file that replaces the shipped model, or "none".
  TuneObserver observer;
  bool tunes_host = true;  // Whether the CPU beside an accelerator gets a share of the trials and the time.
};

enum class StopReason { kTrials, kTime, kNoGain, kExhausted };

// What an error budget has bought.
struct BudgetResult {
  ErrorBudget budget;
  double error = 0;                          // In the budget's metric, on the samples.
  Cost float32_cost;                         // Of the log's best float32 build. It compares with `tuned_cost`.
  std::map<std::string, double> arithmetic;  // Each kind's share of the multiply-adds.
};

// The CPU beside an accelerator. Its costs are sums of its kernels' own times.
struct HostResult {
  std::int64_t trials = 0;
  Cost default_cost;
  Cost tuned_cost;
};

// With an accelerator, the costs and the tasks are those of its layers alone, and the counts of trials are of all.
struct TuneResult {
  TuneProgress progress;
  StopReason stop_reason = StopReason::kTrials;
  bool is_raced = false;  // The next two are from a race of the whole model, and not sums of its kernels' costs.
  Cost default_cost;
  Cost tuned_cost;
  Cost kernel_cost;  // The sum of the best kernels' own costs.
  std::string layout_policy;
  Tasks tasks;
  std::optional<BudgetResult> budget;
  std::optional<HostResult> host;  // If it was tuned.
};

}  // namespace tilewright
