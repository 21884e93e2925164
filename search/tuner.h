// Tunes a model. A run has three parts:
//   1. Contest races the layout policies, which also shows where the model spends its time.
//   2. Rounds of trials go to the workloads with the most to gain (budget.h). In a round, each WorkloadSearch asks its
//      Proposer for schedules; they compile on all cores; then the Runner's workers time them. Where those have the
//      same cores, nothing else runs meanwhile. Otherwise the next round compiles.
//   3. Contest races the finalists inside the model, and logs the winner as the selection that builds follow.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "compiler/model.h"
#include "database/log.h"
#include "measure/runner.h"
#include "search/proposer.h"

namespace tilewright {

// With neither limit, tuning stops when trials no longer pay.
struct TuneOptions {
  std::optional<std::int64_t> trials;  // New ones, over all workloads.
  std::optional<double> seconds;       // For all three parts.
  Strategy strategy = Strategy::kGuided;
  CostModel cost_model;  // What a guided search starts from.
  std::uint64_t seed = 0;
  // Without these, the tuner starts one worker of its own for the trials, and runs whole models itself.
  std::shared_ptr<Runner> workers;
  RunnerOptions::Duration timeout = RunnerOptions{}.timeout;  // For that worker.
};

struct TuneProgress {
  std::int64_t trials = 0;
  std::int64_t failed_trials = 0;
  double seconds = 0;
  double seconds_left = 0;
  double default_seconds = 0;    // Of one run of the model.
  double estimated_seconds = 0;  // The same with the best schedules so far, from the kernels' own times.
  bool counts_cycles = false;    // Then a nanosecond in those two stands for an accelerator's cycle.

  double estimated_gain() const { return estimated_seconds > 0 ? default_seconds / estimated_seconds : 1; }
};

struct TuneObserver {
  std::function<void(const std::string&)> on_stage = [](const std::string&) {};
  std::function<void(const std::string&)> on_warning = [](const std::string&) {};
  std::function<void(const TuneProgress&)> on_trial = [](const TuneProgress&) {};
};

enum class StopReason : std::uint8_t { kTrials, kTime, kNoGain, kExhausted };

struct TuneResult {
  TuneProgress progress;
  StopReason stop_reason = StopReason::kTrials;
  std::int64_t workload_count = 0;
  double kernel_seconds = 0;           // The sum of the best kernels' own times, for one run of the model.
  std::optional<Selection> selection;  // Absent for an accelerator, or if the model does not run on generated inputs.
};

// Each trial is in the log as soon as it ends, so an exception (such as Interrupted) loses none.
TuneResult tune(const Model& model, const Target& target, const Log& log, const TuneOptions& options,
                const TuneObserver& observer = {});

}  // namespace tilewright
