// The trials of one workload, from proposal to log. It starts from what the log holds, and measures no kernel twice.
#pragma once

#include <cstdint>
#include <flat_set>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "database/log.h"
#include "search/kernels/evaluator.h"

namespace tilewright {

struct WorkloadSearchOptions {
  Target target;
  Strategy strategy = Strategy::kGuided;
  std::uint64_t seed = 0;
};

// A kernel between its batch and the log.
struct Trial {
  Candidate candidate;
  bool is_default = false;
  double rival = 1;                // The best relative time when it began.
  std::optional<Request> request;  // Absent if it needs no worker.
};

class WorkloadSearch {
 public:
  using Job = Evaluator::Job;

  WorkloadSearch(WorkloadUse use, std::shared_ptr<const SearchSpace> space, std::unique_ptr<Evaluator> evaluator,
                 const WorkloadSearchOptions& options, Log log);

  // Chooses up to `count` new kernels, and returns the jobs that compile them, which may run on any threads.
  // Until the default schedule has passed its trial, it is the only choice.
  std::vector<Job> start_batch(std::size_t count, const CostModel& model);
  // Once the jobs are done: the next kernel of the batch, if there is one. Several trials may be under way at once.
  std::optional<Trial> begin_trial();
  // Logs it.
  Record end_trial(const Trial& trial, const Reply& reply);
  // For one that no worker has answered. Its schedule is not to blame, so the log does not hear of it.
  void drop_trial(const Trial& trial);
  // Ends the search, which keeps what it has found.
  void abandon();
  std::size_t trials_under_way() const { return under_way_; }

  const WorkloadUse& use() const { return use_; }
  Proposer& proposer() { return proposer_; }
  const Proposer& proposer() const { return proposer_; }

  bool needs_default() const { return !default_passed_ && !is_finished() && !awaits_default(); }
  bool awaits_default() const { return !default_passed_ && under_way_ > 0; }
  // The space has run out, or the default failed and so nothing can be judged.
  bool is_finished() const;

  double relative_time() const { return best_ ? best_->relative_time : 1; }
  // Of one run of the best kernel in the target's unit, or zero before the first trial.
  double cost() const;
  // The best relative time after each trial, earlier runs included.
  const std::vector<double>& history() const { return history_; }

 private:
  const Record* standard() const { return default_passed_ ? &*best_ : nullptr; }
  std::vector<Schedule> hints() const;
  bool claim(std::uint64_t fingerprint);
  void compile(Candidate& candidate);
  void remember(const Record& record);

  WorkloadUse use_;
  Target target_;
  Log log_;
  std::shared_ptr<const SearchSpace> space_;
  Proposer proposer_;
  std::unique_ptr<Evaluator> evaluator_;

  std::optional<std::uint64_t> default_fingerprint_;
  bool default_passed_ = false;
  bool default_failed_ = false;
  int default_failures_ = 0;
  bool is_abandoned_ = false;
  std::optional<Record> best_;
  std::optional<Schedule> outdated_best_;

  std::mutex mutex_;  // Jobs share the next.
  std::flat_set<std::uint64_t> fingerprints_;
  std::vector<double> history_;
  std::vector<Candidate> batch_;
  std::size_t barren_tries_ = 0;  // Since the last new kernel.
  std::size_t under_way_ = 0;
};

}  // namespace tilewright
