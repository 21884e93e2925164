#include "search/examiner.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "measure/layer_setting.h"
#include "measure/program.h"
#include "accelerator/driver/driver.h"
#include "support/hash.h"

namespace tilewright {
namespace {

// The interpreter rounds differently from a kernel, and a wrong kernel is seldom nearly right.
constexpr double kProbeTolerance = 2e-3;
constexpr std::int64_t kLayerProbes = 256;

// Exports are read by people.
double rounded(double value) { return std::max(std::round(value * 1e5), 1.0) / 1e5; }

class KernelExaminer final : public Examiner {
 public:
  KernelExaminer(const Workload& workload, const Target& target, Weights weights, const OperandRanges& ranges)
      : workload_(workload),
        space_(workload, target),
        compiler_(workload, target),
        setting_(setting_for(workload, target, weights, ranges)) {}

  std::uint64_t fingerprint_of(const Schedule& schedule) const override { return fingerprint(space_.lower(schedule)); }

  std::vector<Job> prepare(const Record* best) override {
    if (best == nullptr) return {[this] { probes_ = probes_for(workload_, setting_); }};
    std::vector<Job> jobs;
    const auto compile_into = [&](std::optional<KernelImage>& image, const Schedule& schedule) {
      if (!image) jobs.emplace_back([this, &image, schedule] { image = compiler_.compile(space_.lower(schedule)); });
    };
    compile_into(reference_, space_.default_schedule());
    compile_into(incumbent_, best->schedule);
    return jobs;
  }

  void compile(Candidate& candidate, const Record* best, const std::function<bool(std::uint64_t)>& claim) override {
    const Kernel kernel = space_.lower(candidate.proposal.schedule);
    candidate.fingerprint = fingerprint(kernel);
    candidate.is_repeat = best != nullptr && !claim(candidate.fingerprint);
    if (!candidate.is_repeat) candidate.image = compiler_.compile(kernel);
  }

  std::optional<Request> request_for(const Candidate& candidate, const Record* best) const override {
    const KernelImage& image = candidate.image;
    const double tolerance = space_.tolerance(candidate.proposal.schedule);
    return best == nullptr ? Request{setting_, image, image, image, std::max(tolerance, kProbeTolerance), probes_}
                           : Request{setting_, *reference_, *incumbent_, image, tolerance};
  }

  Outcome judge(const Candidate& candidate, const Timing& timing, double rival, const Record* best) override {
    const double relative_time = best == nullptr ? 1 : relative_time_of(timing, rival);
    if (best == nullptr) reference_ = candidate.image;
    if (best == nullptr || relative_time < best->relative_time) incumbent_ = candidate.image;
    return {.nanoseconds = timing.nanoseconds, .relative_time = relative_time};
  }

 private:
  // Multiplying ratios from one incumbent to the next would add up their luck, so a winner's own ratio to the default
  // corrects the product, as far as it can without changing the order.
  static double relative_time_of(const Timing& timing, double incumbent) {
    const double chained = incumbent * timing.to_incumbent;
    if (timing.to_incumbent >= 1) return std::max(rounded(chained), incumbent);
    return rounded(std::clamp(timing.to_reference, chained, std::max(chained, incumbent * 0.999)));
  }

  Workload workload_;
  Space space_;
  ProgramCompiler compiler_;
  Setting setting_;
  Probes probes_;
  std::optional<KernelImage> reference_;
  std::optional<KernelImage> incumbent_;  // The best record's.
};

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
class LayerExaminer final : public Examiner {
 public:
  LayerExaminer(const Workload& workload, const Target& target)
      : layer_(workload.layer),
        hardware_(hardware_of(target)),
        space_(layer_, hardware_),
        id_(hash_text(workload.id())),
        setting_(layer_setting(*layer_, hardware_, id_)) {}

  std::uint64_t fingerprint_of(const Schedule& schedule) const override {
    return timed({{schedule}}, nullptr).fingerprint;
  }

  std::vector<Job> prepare(const Record* best) override {
    std::vector<Job> jobs;
    if (best == nullptr) jobs.emplace_back([this] { probes_ = layer_probes(*layer_, setting_, kLayerProbes); });
    if (baseline_.cycles > 0) return jobs;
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
    return {.nanoseconds = {candidate.cycles}, .relative_time = relative_time_of(candidate)};
  }

 private:
  double relative_time_of(const Candidate& candidate) const {
    return static_cast<double>(candidate.cycles) / static_cast<double>(baseline_.cycles);
  }

  // A clear loser is stopped, and keeps the count that it had reached.
  Candidate timed(Candidate candidate, const Record* best) const {
    const bool has_limit = best != nullptr && !best->nanoseconds.empty();
    Stopwatch stopwatch(hardware_, has_limit ? 2 * best->nanoseconds.front() : emulator::TimingOptions{}.cycle_limit);
    space_.emit(candidate.proposal.schedule, setting_.operands, stopwatch);
    if (const auto& fault = stopwatch.engine.fault()) candidate.failure = {FailureKind::kCrash, to_text(*fault)};
    candidate.fingerprint = stopwatch.hash;
    candidate.cycles = stopwatch.engine.cycles();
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

std::unique_ptr<Examiner> kernel_examiner(const Workload& workload, const Target& target, Weights weights,
                                          const OperandRanges& ranges) {
  return std::make_unique<KernelExaminer>(workload, target, weights, ranges);
}

std::unique_ptr<Examiner> layer_examiner(const Workload& workload, const Target& accelerator) {
  return std::make_unique<LayerExaminer>(workload, accelerator);
}

}  // namespace tilewright
