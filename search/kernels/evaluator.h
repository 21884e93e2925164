// How a backend compiles, checks and measures the candidates of one workload.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "database/record.h"
#include "measure/worker/protocol.h"
#include "search/kernels/proposer.h"

namespace tilewright {

struct Candidate {
  Proposal proposal;
  std::uint64_t fingerprint = 0;
  std::optional<Failure> failure;
  bool is_repeat = false;  // Another schedule gave this kernel before.
  KernelImage image;
  std::optional<std::int64_t> known_cost;  // If compiling has measured it too.
};

struct Outcome {
  std::optional<Failure> failure;
  std::vector<std::int64_t> samples;  // In the target's unit.
  double relative_time = 0;
};

// `best` is the workload's best record, or null while the default schedule has yet to pass its trial.
class Evaluator {
 public:
  using Job = std::function<void()>;

  virtual ~Evaluator() = default;

  // How many failed trials of the default schedule end the workload's search.
  virtual int tries_of_default() const { return 1; }
  virtual std::uint64_t fingerprint_of(const Schedule& schedule) const = 0;
  // What has to be done before a batch is evaluated. These jobs and calls of `compile` run on any threads.
  virtual std::vector<Job> prepare(const Record* best) = 0;
  // `claim` says whether a fingerprint is new. Compiling may be skipped if it is not.
  virtual void compile(Candidate& candidate, const Record* best, const std::function<bool(std::uint64_t)>& claim) = 0;
  // What a worker has to do for the candidate, if anything.
  virtual std::optional<Request> request_for(const Candidate& candidate, const Record* best) const = 0;
  // `rival` is the best relative time as it was for the request. Other trials may have ended since.
  virtual Outcome judge(const Candidate& candidate, const Timing& timing, double rival, const Record* best) = 0;
};

}  // namespace tilewright
