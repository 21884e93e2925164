#include "search/workload_search.h"

#include <algorithm>
#include <cmath>

#include "measure/worker/timing.h"
#include "support/hash.h"

namespace tilewright {
namespace {

constexpr int kMostBarrenBatches = 6;

// The interpreter rounds differently from a kernel, and a wrong kernel is seldom nearly right.
constexpr double kProbeTolerance = 2e-3;

// Exports are read by people.
double rounded(double value) { return std::max(std::round(value * 1e5), 1.0) / 1e5; }

}  // namespace

WorkloadSearch::WorkloadSearch(WorkloadUse use, const WorkloadSearchOptions& options, Log log)
    : use_(std::move(use)),
      target_(options.target),
      log_(std::move(log)),
      space_(use_.workload, target_),
      proposer_(space_, options.strategy, 0),
      compiler_(use_.workload, target_),
      setting_(setting_for(use_.workload, target_, options.weights)) {
  const std::vector<Record> records = log_.records(key_of(use_.workload), target_);
  // A later run draws other numbers, or it would spend its attempts on what the log already has.
  proposer_ = Proposer(space_, options.strategy, hash_text(use_.workload.id(), options.seed) + records.size());
  if (!records.empty()) default_fingerprint_ = fingerprint(space_.lower(space_.default_schedule()));
  for (const Record& record : records) {
    if (record.stamp.generator == kCodeGeneratorVersion && !space_.objection(record.schedule)) remember(record);
  }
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

bool WorkloadSearch::is_finished() const { return default_failed_ || barren_batches_ >= kMostBarrenBatches; }

double WorkloadSearch::seconds() const {
  return best_ && !best_->nanoseconds.empty() ? undisturbed_time(best_->nanoseconds) * 1e-9 : 0;
}

bool WorkloadSearch::claim(std::uint64_t fingerprint) {
  const std::scoped_lock lock(mutex_);
  return fingerprints_.insert(fingerprint).second;
}

void WorkloadSearch::compile(Candidate& candidate) {
  try {
    const Kernel kernel = space_.lower(candidate.proposal.schedule);
    candidate.fingerprint = fingerprint(kernel);
    candidate.is_repeat = default_passed_ && !claim(candidate.fingerprint);
    if (!candidate.is_repeat) candidate.image = compiler_.compile(kernel);
  } catch (const std::exception& error) {
    candidate.failure = {FailureKind::kCompile, error.what()};
  }
}

// The winners of like workloads.
std::vector<Schedule> WorkloadSearch::hints() const {
  std::vector<Schedule> schedules;
  for (Record& record : log_.nearest(use_.workload, target_, Reach::kFamily)) {
    if (record.relative_time < 1) schedules.push_back(std::move(record.schedule));
  }
  return schedules;
}

std::vector<WorkloadSearch::Job> WorkloadSearch::start_batch(std::size_t count, const CostModel& model) {
  std::vector<Job> jobs;
  const auto compile_into = [&](std::optional<KernelImage>& image, const Schedule& schedule) {
    if (!image) jobs.emplace_back([this, &image, schedule] { image = compiler_.compile(space_.lower(schedule)); });
  };
  batch_.clear();
  if (needs_default()) {
    batch_.push_back({{space_.default_schedule()}});
    jobs.emplace_back([this] { probes_ = probes_for(use_.workload, setting_); });
  } else {
    for (Proposal& proposal : proposer_.propose(count, model, hints())) batch_.push_back({std::move(proposal)});
    ++barren_batches_;  // Until one of its kernels proves to be new.
    compile_into(reference_, space_.default_schedule());
    compile_into(incumbent_, best_->schedule);
  }
  for (Candidate& candidate : batch_) jobs.emplace_back([this, &candidate] { compile(candidate); });
  return jobs;
}

Reply WorkloadSearch::measure(const Candidate& candidate, Runner& runner) const {
  if (candidate.failure) return {candidate.failure};
  const KernelImage& image = candidate.image;
  const double tolerance = space_.tolerance(candidate.proposal.schedule);
  if (!default_passed_) {
    return runner.run({setting_, image, image, image, std::max(tolerance, kProbeTolerance), probes_});
  }
  return runner.run({setting_, *reference_, *incumbent_, image, tolerance});
}

// Multiplying ratios from one incumbent to the next would add up their luck, so a winner's own ratio to the default
// corrects the product, as far as it can without changing the order.
double WorkloadSearch::relative_time_of(const Timing& timing) const {
  if (!default_passed_) return 1;
  const double chained = relative_time() * timing.to_incumbent;
  if (timing.to_incumbent >= 1) return std::max(rounded(chained), relative_time());
  return rounded(std::clamp(timing.to_reference, chained, std::max(chained, relative_time() * 0.999)));
}

std::optional<Record> WorkloadSearch::run_next_trial(Runner& runner) {
  std::erase_if(batch_, [](const Candidate& candidate) { return candidate.is_repeat; });
  if (batch_.empty()) return std::nullopt;
  Candidate candidate = std::move(batch_.front());
  batch_.erase(batch_.begin());
  barren_batches_ = 0;
  Reply reply = measure(candidate, runner);
  Record record{.workload = key_of(use_.workload),
                .likeness = likeness_of(use_.workload),
                .label = use_.label,
                .target = target_,
                .schedule = candidate.proposal.schedule,
                .fingerprint = candidate.fingerprint,
                .stamp = Stamp::now(),
                .failure = reply.failure,
                .nanoseconds = reply.timing.nanoseconds,
                .relative_time = reply.failure ? 0 : relative_time_of(reply.timing),
                .predicted_time = candidate.proposal.predicted_time};
  log_.add(record);

  if (record.failure) {
    default_failed_ = !default_passed_;
  } else {
    if (!default_passed_) {
      default_fingerprint_ = candidate.fingerprint;
      reference_ = candidate.image;
    }
    if (!best_ || record.relative_time < relative_time()) incumbent_ = std::move(candidate.image);
  }
  remember(record);
  return record;
}

}  // namespace tilewright
