#include "compiler/cpu/evaluator.h"

#include <algorithm>

#include "compiler/cpu/forest_operands.h"
#include "compiler/integer_values.h"
#include "measure/program.h"
#include "measure/worker/timing.h"
#include "schedules/space/space.h"

namespace tilewright {
namespace {

// The interpreter rounds differently from a kernel, and a wrong kernel is seldom nearly right.
constexpr double kProbeTolerance = 2e-3;

class KernelEvaluator final : public Evaluator {
 public:
  KernelEvaluator(const Workload& workload, const CpuTarget& target, Setting setting)
      : workload_(workload), space_(workload, target), compiler_(workload, target), setting_(std::move(setting)) {}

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
    return best == nullptr ? Request{setting_,
                                     image,
                                     image,
                                     image,
                                     std::max({tolerance, kProbeTolerance, workload_.task->arithmetic->tolerance}),
                                     probes_}
                           : Request{setting_, *reference_, *incumbent_, image, tolerance};
  }

  Outcome judge(const Candidate& candidate, const Timing& timing, double rival, const Record* best) override {
    const double relative_time = best == nullptr ? 1 : relative_time_of(timing, rival);
    if (best == nullptr) reference_ = candidate.image;
    if (best == nullptr || relative_time < best->relative_time) incumbent_ = candidate.image;
    return {.samples = timing.nanoseconds, .relative_time = relative_time};
  }

 private:
  Workload workload_;
  Space space_;
  ProgramCompiler compiler_;
  Setting setting_;
  Probes probes_;
  std::optional<KernelImage> reference_;
  std::optional<KernelImage> incumbent_;  // The best record's.
};

// Activations and other programs want the last cache too, so weights leave it well before they alone would fill it.
Weights where_weights_are(const Graph& graph, const CpuTarget& target) {
  std::int64_t bytes = 0;
  for (const TensorInfo& tensor : graph.tensors) {
    if (tensor.constant) bytes += tensor.constant->size() * bytes_of(tensor.constant->type());
  }
  return 4 * bytes > target.l3_bytes ? Weights::kInMemory : Weights::kInCache;
}

// Varied integers check a kernel best, but a length or an offset may have to be one that the model produces.
std::optional<OperandRanges> valid_ranges(const Workload& workload, const CpuTarget& target, const Model& model,
                                          std::uint64_t seed) {
  const auto are_valid = [&](const OperandRanges& ranges) {
    return is_defined_on(workload, setting_for(workload, target, Weights::kInCache, ranges));
  };
  // A decoder's lengths also say how much work its attention has.
  if (!model.graph.is_decoder && are_valid({})) return OperandRanges{};
  for (std::size_t set = 0; set < model.typical.size(); ++set) {
    const IntegerValues produced = integer_values(model.graph, sample_inputs(model, seed, set), model.typical[set]);
    if (OperandRanges ranges = produced.ranges_for(workload); !ranges.empty() && are_valid(ranges)) return ranges;
  }
  return model.graph.is_decoder && are_valid({}) ? std::optional(OperandRanges{}) : std::nullopt;
}

// Null if the operands are too large to go with each request to a worker.
std::unique_ptr<Evaluator> evaluator_with(const GivenOperands& operands, const Workload& workload,
                                          const CpuTarget& target) {
  constexpr std::int64_t kMostGivenBytes = 200 << 20;
  // Only the nodes that rows visit are read, and those stay in the caches from call to call if they fit.
  Setting setting = setting_for(workload, target, Weights::kInCache);
  std::int64_t bytes = 0;
  for (const auto& [position, operand] : operands) {
    setting.inputs[position].given = operand;
    bytes += std::ssize(operand.bytes());
  }
  return bytes > kMostGivenBytes ? nullptr : std::make_unique<KernelEvaluator>(workload, target, std::move(setting));
}

}  // namespace

std::unique_ptr<Evaluator> kernel_evaluator(const Workload& workload, const CpuTarget& target, const Model& model,
                                            std::uint64_t seed, bool has_run) {
  if (const GivenOperands given = forest_operands(workload, model.graph); !given.empty())
    return evaluator_with(given, workload, target);
  const auto is_integer_input = [](const TaskInput& input) {
    return is_integer(input.type.element) && bytes_of(input.type.element) >= 4;
  };
  const bool takes_any_values = has_run && std::ranges::none_of(workload.task->inputs, is_integer_input);
  const std::optional<OperandRanges> ranges =
      takes_any_values ? OperandRanges{} : valid_ranges(workload, target, model, seed);
  if (!ranges) return nullptr;
  return std::make_unique<KernelEvaluator>(
      workload, target, setting_for(workload, target, where_weights_are(model.graph, target), *ranges));
}

}  // namespace tilewright
