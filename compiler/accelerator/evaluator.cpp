#include "compiler/accelerator/evaluator.h"

#include <bit>

#include "accelerator/driver/driver.h"
#include "measure/accelerator/layer_setting.h"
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

// Cycles are exact, so one pass of the timing engine is the whole measurement. Only a candidate that beats the best
// goes to the worker, whose functional engine is a hundred times slower.
class LayerEvaluator final : public Evaluator {
 public:
  LayerEvaluator(std::shared_ptr<const Layer> layer, emulator::Hardware hardware)
      : layer_(std::move(layer)),
        hardware_(std::move(hardware)),
        space_(layer_, hardware_),
        id_(hash_text(workload_of(*layer_).id())),
        setting_(layer_setting(*layer_, hardware_, id_)) {}

  std::uint64_t fingerprint_of(const Schedule& schedule) const override {
    return timed({{schedule}}, nullptr).fingerprint;
  }

  std::vector<Job> prepare(const Record* best) override {
    std::vector<Job> jobs;
    if (best == nullptr) jobs.emplace_back([this] { probes_ = layer_probes(*layer_, setting_, kLayerProbes); });
    if (baseline_.known_cost) return jobs;
    jobs.emplace_back([this] {
      baseline_ = timed({{space_.default_schedule()}}, nullptr);
      baseline_.image = image_of(baseline_);
    });
    return jobs;
  }

  // It claims nothing, so that which of two equal candidates is kept does not depend on the threads.
  void compile(Candidate& candidate, const Record* best, const std::function<bool(std::uint64_t)>& /*claim*/) override {
    candidate = timed(candidate, best);
  }

  std::optional<Request> request_for(const Candidate& candidate, const Record* best) const override {
    if (best != nullptr && relative_time_of(candidate) >= best->relative_time) return std::nullopt;
    return Request{.setting = {.id = id_},
                   .reference = baseline_.image,
                   .candidate = best == nullptr ? baseline_.image : image_of(candidate),
                   .probes = best == nullptr ? probes_ : Probes{},
                   .emulation = setting_.emulation};
  }

  Outcome judge(const Candidate& candidate, const Timing& /*timing*/, double /*rival*/,
                const Record* /*best*/) override {
    return {.samples = {*candidate.known_cost}, .relative_time = relative_time_of(candidate)};
  }

 private:
  double relative_time_of(const Candidate& candidate) const {
    return static_cast<double>(*candidate.known_cost) / static_cast<double>(*baseline_.known_cost);
  }

  // A clear loser is stopped, and keeps the count that it had reached.
  Candidate timed(Candidate candidate, const Record* best) const {
    const bool has_limit = best != nullptr && !best->samples.empty();
    Stopwatch stopwatch(hardware_, has_limit ? 2 * best->samples.front() : emulator::TimingOptions{}.cycle_limit);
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

  std::shared_ptr<const Layer> layer_;
  emulator::Hardware hardware_;
  LayerSpace space_;
  std::uint64_t id_;
  LayerSetting setting_;
  Probes probes_;
  Candidate baseline_;
};

}  // namespace

std::unique_ptr<Evaluator> layer_evaluator(std::shared_ptr<const Layer> layer, const emulator::Hardware& hardware) {
  return std::make_unique<LayerEvaluator>(std::move(layer), hardware);
}

}  // namespace tilewright
