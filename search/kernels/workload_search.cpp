#include "search/kernels/workload_search.h"

#include <algorithm>

#include "measure/worker/timing.h"
#include "support/hash.h"
#include "target/cost_version.h"

namespace tilewright {
namespace {

// Many schedules compile to a kernel that was measured already, above all near the best one. After this many in a row
// the search samples at random, and only if those repeat too is the space exhausted.
constexpr std::size_t kBarrenTriesBeforeSampling = 32;
constexpr std::size_t kMostBarrenTries = 96;

}  // namespace

WorkloadSearch::WorkloadSearch(WorkloadUse use, std::shared_ptr<const SearchSpace> space,
                               std::unique_ptr<Evaluator> evaluator, const WorkloadSearchOptions& options, Log log)
    : use_(std::move(use)),
      target_(options.target),
      log_(std::move(log)),
      space_(std::move(space)),
      proposer_(space_, options.strategy, 0),
      evaluator_(std::move(evaluator)) {
  const std::vector<Record> records = log_.records(key_of(use_.workload), target_);
  // The seed depends on the log, or a resumed run would propose the schedules that it already holds.
  proposer_ = Proposer(space_, options.strategy, hash_text(use_.workload.id(), options.seed) + records.size());
  if (!records.empty()) default_fingerprint_ = evaluator_->fingerprint_of(space_->default_schedule());
  for (const Record& record : records) {
    if (record.stamp.generator == cost_version(target_) && !space_->objection(record.schedule)) remember(record);
  }
  const std::optional<Record> best = log_.best(key_of(use_.workload), target_);
  if (best && best->stamp.generator != cost_version(target_)) outdated_best_ = best->schedule;
}

void WorkloadSearch::remember(const Record& record) {
  fingerprints_.insert(record.fingerprint);
  proposer_.observe(record.schedule, record.failure ? std::nullopt : std::optional(record.relative_time));
  if (!record.failure) {
    default_passed_ = default_passed_ || record.fingerprint == default_fingerprint_;
    if (!best_ || record.relative_time < best_->relative_time) best_ = record;
  }
  history_.push_back(relative_time());
}

bool WorkloadSearch::is_finished() const {
  return is_abandoned_ || default_failed_ || barren_tries_ >= kMostBarrenTries;
}

double WorkloadSearch::cost() const { return best_ && !best_->samples.empty() ? undisturbed_time(best_->samples) : 0; }

bool WorkloadSearch::claim(std::uint64_t fingerprint) {
  const std::scoped_lock lock(mutex_);
  return fingerprints_.insert(fingerprint).second;
}

void WorkloadSearch::compile(Candidate& candidate) {
  try {
    evaluator_->compile(candidate, standard(), [this](std::uint64_t fingerprint) { return claim(fingerprint); });
  } catch (const std::exception& error) {
    candidate.failure = {FailureKind::kCompile, error.what()};
  }
}

// The winners of like workloads, after its own from when costs were counted otherwise.
std::vector<Schedule> WorkloadSearch::hints() const {
  std::vector<Schedule> schedules;
  if (outdated_best_) schedules.push_back(*outdated_best_);
  for (Record& record : log_.nearest(use_.workload, target_, Reach::kFamily)) {
    if (record.relative_time < 1) schedules.push_back(std::move(record.schedule));
  }
  return schedules;
}

std::vector<WorkloadSearch::Job> WorkloadSearch::start_batch(std::size_t count, const CostModel& model) {
  std::vector<Job> jobs = evaluator_->prepare(standard());
  batch_.clear();
  if (needs_default()) {
    batch_.push_back({{space_->default_schedule()}});
  } else {
    const bool is_stuck = barren_tries_ >= kBarrenTriesBeforeSampling;
    for (Proposal& proposal : is_stuck ? proposer_.sample(count, model) : proposer_.propose(count, model, hints())) {
      batch_.push_back({std::move(proposal)});
    }
    barren_tries_ += count;  // Reset by the first new kernel.
  }
  for (Candidate& candidate : batch_) jobs.emplace_back([this, &candidate] { compile(candidate); });
  return jobs;
}

std::optional<Trial> WorkloadSearch::begin_trial() {
  std::erase_if(batch_, [&](const Candidate& candidate) {
    return candidate.is_repeat ||
           (candidate.known_cost && default_passed_ && fingerprints_.contains(candidate.fingerprint));
  });
  // Only a candidate that beats the best needs its outputs checked. Where costs are known already, taking the cheapest
  // first leaves at most one such.
  std::ranges::stable_sort(batch_, {}, &Candidate::known_cost);
  if (batch_.empty()) return std::nullopt;
  Trial trial{std::move(batch_.front()), !default_passed_, relative_time()};
  batch_.erase(batch_.begin());
  barren_tries_ = 0;
  ++under_way_;
  if (!trial.candidate.failure) trial.request = evaluator_->request_for(trial.candidate, standard());
  return trial;
}

void WorkloadSearch::drop_trial(const Trial& trial) {
  --under_way_;
  default_failed_ = default_failed_ || trial.is_default;
}

void WorkloadSearch::abandon() {
  is_abandoned_ = true;
  batch_.clear();
}

Record WorkloadSearch::end_trial(const Trial& trial, const Reply& reply) {
  --under_way_;
  const Candidate& candidate = trial.candidate;
  const std::optional<Failure>& failure = candidate.failure ? candidate.failure : reply.failure;
  const Outcome outcome =
      failure ? Outcome{failure} : evaluator_->judge(candidate, reply.timing, trial.rival, standard());
  Stamp stamp = Stamp::now();
  stamp.generator = cost_version(target_);
  Record record{.workload = key_of(use_.workload),
                .likeness = likeness_of(use_.workload),
                .label = use_.label,
                .target = target_,
                .schedule = candidate.proposal.schedule,
                .fingerprint = candidate.fingerprint,
                .stamp = stamp,
                .failure = outcome.failure,
                .samples = outcome.samples,
                .relative_time = outcome.relative_time,
                .predicted_time = candidate.proposal.predicted_time};
  log_.add(record);

  if (record.failure) {
    default_failed_ = !default_passed_ && ++default_failures_ >= evaluator_->tries_of_default();
  } else if (!default_passed_) {
    default_fingerprint_ = candidate.fingerprint;
  }
  remember(record);
  return record;
}

}  // namespace tilewright
