#include "compiler/accelerator/evaluator.h"

#include <bit>

#include "accelerator/driver/streams.h"
#include "measure/accelerator/layer_setting.h"
#include "measure/worker/timing.h"
#include "schedules/accelerator/layer_space.h"
#include "support/hash.h"

namespace tilewright {
namespace {

constexpr std::int64_t kLayerProbes = 256;

// Times a stream and hashes it as it goes by.
class Stopwatch final : public emulator::Sink {
 public:
  Stopwatch(const emulator::Hardware& hardware, std::int64_t limit) : engine(hardware, {.cycle_limit = limit}) {}

  bool consume(std::span<const emulator::Instruction> instructions) override {
    for (const auto& [funct, rs1, rs2] : instructions)
      hash = (std::rotl(hash, 23) ^ (rs1 * 0xbf58476d1ce4e5b9 + rs2 + static_cast<std::uint64_t>(funct))) *
             0x9e3779b97f4a7c15;
    return engine.consume(instructions);
  }

  emulator::TimingEngine engine;
  std::uint64_t hash = 1;
};

// What both evaluators do with a layer's schedules.
class LayerCandidates : public Evaluator {
 public:
  LayerCandidates(std::shared_ptr<const Layer> layer, emulator::Hardware hardware)
      : layer_(std::move(layer)),
        hardware_(std::move(hardware)),
        space_(layer_, hardware_),
        id_(hash_text(workload_of(*layer_).id())),
        setting_(layer_setting(*layer_, hardware_, id_)) {}

  std::uint64_t fingerprint_of(const Schedule& schedule) const final { return counted({{schedule}}).fingerprint; }

  std::vector<Job> prepare(const Record* best) override {
    std::vector<Job> jobs;
    if (best == nullptr) jobs.emplace_back([this] { probes_ = layer_probes(*layer_, setting_, kLayerProbes); });
    if (baseline_.known_cost) return jobs;
    jobs.emplace_back([this] {
      baseline_ = counted({{space_.default_schedule()}});
      baseline_.image = image_of(baseline_);
    });
    return jobs;
  }

 protected:
  // One that passes the limit is stopped, and keeps the count that it had reached.
  Candidate counted(Candidate candidate, std::int64_t limit = emulator::TimingOptions{}.cycle_limit) const {
    Stopwatch stopwatch(hardware_, limit);
    space_.emit(candidate.proposal.schedule, setting_.operands, stopwatch);
    if (const auto& fault = stopwatch.engine.fault()) candidate.failure = {FailureKind::kCrash, to_text(*fault)};
    candidate.fingerprint = stopwatch.hash;
    candidate.known_cost = stopwatch.engine.cycles();
    return candidate;
  }

  KernelImage image_of(const Candidate& candidate) const {
    StreamPacker packer;
    space_.emit(candidate.proposal.schedule, setting_.operands, packer);
    return {.id = candidate.fingerprint, .run = {std::move(packer.bytes)}};
  }

  // Without a best record, the candidate is the baseline.
  Request check_of(KernelImage candidate, const Record* best) const {
    return {.setting = {.id = id_},
            .reference = baseline_.image,
            .candidate = std::move(candidate),
            .probes = best == nullptr ? probes_ : Probes{},
            .emulation = setting_.emulation};
  }

  const Candidate& baseline() const { return baseline_; }

 private:
  std::shared_ptr<const Layer> layer_;
  emulator::Hardware hardware_;
  LayerSpace space_;
  std::uint64_t id_;
  LayerSetting setting_;
  Probes probes_;
  Candidate baseline_;
};

// Cycles are exact, so one pass of the timing engine is the whole measurement. Only a candidate that beats the best
// goes to the worker, whose functional engine is a hundred times slower.
class LayerEvaluator final : public LayerCandidates {
 public:
  using LayerCandidates::LayerCandidates;

  // It claims nothing, so that which of two equal candidates is kept does not depend on the threads.
  void compile(Candidate& candidate, const Record* best, const std::function<bool(std::uint64_t)>& /*claim*/) override {
    const bool has_limit = best != nullptr && !best->samples.empty();
    candidate = has_limit ? counted(candidate, 2 * best->samples.front()) : counted(candidate);
  }

  std::optional<Request> request_for(const Candidate& candidate, const Record* best) const override {
    if (best != nullptr && relative_time_of(candidate) >= best->relative_time) return std::nullopt;
    return check_of(best == nullptr ? baseline().image : image_of(candidate), best);
  }

  Outcome judge(const Candidate& candidate, const Timing& /*timing*/, double /*rival*/,
                const Record* /*best*/) override {
    return {.samples = {*candidate.known_cost}, .relative_time = relative_time_of(candidate)};
  }

 private:
  double relative_time_of(const Candidate& candidate) const {
    return static_cast<double>(*candidate.known_cost) / static_cast<double>(*baseline().known_cost);
  }
};

// The timing engine only keeps illegal streams away from the device. Its cycles decide nothing.
class DeviceEvaluator final : public LayerCandidates {
 public:
  using LayerCandidates::LayerCandidates;

  // A device may fail now and then, whatever it is given.
  int tries_of_default() const override { return 3; }

  std::vector<Job> prepare(const Record* best) override {
    std::vector<Job> jobs = LayerCandidates::prepare(best);
    if (best != nullptr && !incumbent_)
      jobs.emplace_back([this, schedule = best->schedule] { incumbent_ = image_of(counted({{schedule}})); });
    return jobs;
  }

  void compile(Candidate& candidate, const Record* best, const std::function<bool(std::uint64_t)>& claim) override {
    candidate = counted(candidate);
    candidate.known_cost.reset();
    candidate.is_repeat = best != nullptr && !claim(candidate.fingerprint);
    if (!candidate.is_repeat) candidate.image = image_of(candidate);
  }

  std::optional<Request> request_for(const Candidate& candidate, const Record* best) const override {
    Request request = check_of(candidate.image, best);
    if (best != nullptr) request.incumbent = *incumbent_;
    request.emulation.is_on_device = true;
    return request;
  }

  Outcome judge(const Candidate& candidate, const Timing& timing, double rival, const Record* best) override {
    const double relative_time = best == nullptr ? 1 : relative_time_of(timing, rival);
    if (best == nullptr || relative_time < best->relative_time) incumbent_ = candidate.image;
    return {.samples = timing.nanoseconds, .relative_time = relative_time};
  }

 private:
  std::optional<KernelImage> incumbent_;  // The best record's.
};

}  // namespace

std::unique_ptr<Evaluator> layer_evaluator(std::shared_ptr<const Layer> layer, const emulator::Hardware& hardware) {
  return std::make_unique<LayerEvaluator>(std::move(layer), hardware);
}

std::unique_ptr<Evaluator> device_evaluator(std::shared_ptr<const Layer> layer, const emulator::Hardware& hardware) {
  return std::make_unique<DeviceEvaluator>(std::move(layer), hardware);
}

}  // namespace tilewright
