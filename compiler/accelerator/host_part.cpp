#include "compiler/accelerator/host_part.h"

#include "compiler/cpu/evaluator.h"
#include "ir/rewrite.h"
#include "schedules/space/space.h"

namespace tilewright {
namespace {

Expr without_factors(const Expr& value) {
  return rewrite(value, [](const Expr& part) -> std::optional<Expr> {
    const bool is_scaled = (part.op() == Op::kMul || part.op() == Op::kDiv) && part[1].op() == Op::kConstant;
    return is_scaled && is_float(part.type()) ? std::optional(without_factors(part[0])) : std::nullopt;
  });
}

// A conversion has its scale as a literal. Its key leaves such factors out, so that one record serves every
// calibration, and every tensor of that shape.
Workload for_any_scales(Workload workload) {
  Task task = *workload.task;
  for (Stage& stage : task.stages) stage.body = without_factors(stage.body);
  workload.task_key = task_key(task);
  return workload;
}

std::vector<WorkloadUse> workloads_in(const Graph& graph, const std::vector<SizeValues>& typical,
                                      const CpuTarget& cpu) {
  return list_workloads(graph, assign_layouts(graph, Plan{}.layout_policy, cpu.vector_bytes), typical);
}

}  // namespace

HostPart::HostPart(const Backend& whole, const Graph& graph, const CpuTarget& cpu, std::uint64_t seed)
    : whole_(whole), cpu_(cpu), target_(cpu), seed_(seed), graph_key_(key_of(graph, whole.model().typical)) {
  std::map<std::string, std::size_t> positions;
  for (const WorkloadUse& use : workloads_in(graph, whole.model().typical, cpu)) {
    const Workload shared = for_any_scales(use.workload);
    const auto [known, is_new] = positions.emplace(shared.id(), uses_.size());
    if (is_new) {
      uses_.push_back({shared, 0, use.label, use.origins});
      originals_.emplace(shared.id(), use.workload);
    }
    uses_[known->second].count += use.count;
  }
}

std::shared_ptr<const SearchSpace> HostPart::space(const Workload& workload) const {
  return std::make_shared<Space>(originals_.at(workload.id()), cpu_);
}

std::unique_ptr<Evaluator> HostPart::evaluator(const Workload& workload, bool has_run) const {
  return kernel_evaluator(originals_.at(workload.id()), cpu_, whole_.model(), seed_, has_run);
}

Plan host_plan(const Plan& plan, const Graph& graph, const std::vector<SizeValues>& typical, const CpuTarget& cpu) {
  Plan own;
  if (plan.schedules.empty()) return own;
  for (const WorkloadUse& use : workloads_in(graph, typical, cpu)) {
    const auto chosen = plan.schedules.find(for_any_scales(use.workload).id());
    // Tasks that share a key may still differ in whether their sums have to be exact.
    if (chosen != plan.schedules.end() && !Space(use.workload, cpu).objection(chosen->second))
      own.schedules[use.workload.id()] = chosen->second;
  }
  return own;
}

}  // namespace tilewright
