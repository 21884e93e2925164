#include "compiler/cpu/backend.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "compiler/budget/promise.h"
#include "compiler/cpu/compile.h"
#include "compiler/cpu/cost_models.h"
#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/limit.h"
#include "compiler/cpu/outlook.h"
#include "compiler/draws.h"
#include "compiler/dump.h"
#include "link/kernel_arithmetics.h"
#include "schedules/space/space.h"
#include "support/format.h"

namespace tilewright {

CpuBackend::CpuBackend(Model model, const Testbed& testbed, const CompilerOptions& options)
    : Backend(std::move(model), testbed, options) {
  if (model_.trade) return;  // The float32 model's backend has said it all.
  if (options.accelerator != AcceleratorOptions{})
    options.on_note("the target is a CPU, so the options for accelerators have no effect");
  if (!options.calibrate.empty() && !options.budget)
    options.on_note(say("on a CPU, ", Term::kCalibrate, " has no effect without ", Term::kMaxError));
}

// From the file again, because keeping the imported graph would keep the weights that the passes replace.
Graph CpuBackend::run_passes(const Rewrites& rewrites, const std::string& dump) const {
  PassOptions passes = dumping_to(dump, model_.passes);
  passes.rewrites = rewrites;
  Graph graph = optimise(import_model(model_.source, model_.import), passes);
  if (!model_.trade) return graph;
  graph = narrowed(std::move(graph), model_.trade->arithmetics());
  if (passes.after_pass) passes.after_pass("narrow", graph);
  return graph;
}

const Graph& CpuBackend::graph_with(Rewrites rewrites) const {
  std::erase_if(rewrites, [](const Rewrite& rewrite) { return rewrite.name == kLayoutRewrite; });
  if (rewrites.empty()) return model_.graph;
  if (rewritten_.first != rewrites) rewritten_ = {rewrites, run_passes(rewrites)};
  return rewritten_.second;
}

std::vector<WorkloadUse> CpuBackend::workloads(const Plan& plan) const {
  const Graph& graph = graph_with(plan.rewrites);
  return list_workloads(graph, assign_layouts(graph, plan.layout_policy, testbed_.cpu().vector_bytes, plan.rewrites),
                        model_.typical);
}

// A trade's errors were measured on the rules' own graph.
std::optional<PlannedGraph> CpuBackend::planned_graph(const Plan& plan) const {
  if (model_.trade) return std::nullopt;
  const Graph& graph = graph_with(plan.rewrites);
  const std::vector<Layout> layouts =
      assign_layouts(graph, plan.layout_policy, testbed_.cpu().vector_bytes, plan.rewrites);
  PlannedGraph planned{.decisions = graph.decisions};
  std::erase_if(planned.decisions, [](const Rewrite& decision) { return decision.name == "own-schedule"; });
  for_each_step(graph.main, [&](const Step& step) {
    if (!std::holds_alternative<RunTask>(step.action)) return;
    PlannedStep& own = planned.steps.emplace_back(graph[step.outputs[0]].site, to_text(layouts[step.outputs[0]]));
    for (const TensorId input : step.inputs) own.inputs.push_back(graph[input].site);
    for (const SizeValues& sizes : model_.typical) own.workloads.push_back(workload_of(step, layouts, sizes).id());
  });
  return planned;
}

std::shared_ptr<const SearchSpace> CpuBackend::space(const Workload& workload) const {
  return std::make_shared<Space>(workload, testbed_.cpu());
}

std::unique_ptr<Evaluator> CpuBackend::evaluator(const Workload& workload, bool has_run) const {
  return kernel_evaluator(workload, testbed_.cpu(), model_, options_.seed, has_run);
}

Graph CpuBackend::graph_to_compile(const Plan& plan, const std::string& dump, Randomness randomness) const {
  Graph graph = dump.empty() ? graph_with(plan.rewrites) : run_passes(plan.rewrites, dump);
  if (randomness == Randomness::kRepeating) graph = with_repeating_draws(std::move(graph));
  state_promise(graph, model_.trade);
  return graph;
}

CompiledModel CpuBackend::compile(const Plan& plan, const BuildOptions& options, Randomness randomness) const {
  return compile_for_cpu(graph_to_compile(plan, options.dump, randomness), model_.typical, plan, testbed_.cpu(),
                         options, model_.hash);
}

void CpuBackend::add_variant(const Plan& plan, const std::string& dump, ModelBuilder& library) const {
  const Graph graph = graph_to_compile(plan, dump, Randomness::kAsModelled);
  library.add_variant(schedule_graph(graph, model_.typical, plan, testbed_.cpu(), dump));
}

CostModel CpuBackend::first_cost_model(const std::string& choice) const {
  return chosen_cost_model(choice, options_.on_note);
}

// As if every kernel did its arithmetic directly at its peak, or moved its operands at the speed of their cache.
std::optional<Message> CpuBackend::remark_on_limits(const Plan& plan) const {
  const std::vector<WorkloadUse> uses = workloads(plan);
  std::set<std::string> factors;
  for (const WorkloadUse& use : uses) factors.insert(factors_of(arithmetic_of(*use.workload.task)));
  const Peaks peaks = testbed_.measure_peaks(testbed_.cpu(), factors);
  double seconds = 0;
  for (const auto& [workload, count, label, origins] : uses) {
    seconds += count * std::max(workload.operations() /
                                    peaks.operations_per_second.at(factors_of(arithmetic_of(*workload.task))),
                                workload.bytes() / peaks.bandwidth_for(workload.bytes()));
  }
  return concat("at the machine's peak rates the model would take ", milliseconds_text(1e3 * seconds),
                "; only kernels that save multiplications can beat those");
}

void CpuBackend::summarise_build(const Resolution& resolution, nlohmann::ordered_json& summary) const {
  summary["limit"] = limit_fields(resolution, testbed_.cpu());
}

void CpuBackend::summarise_tuning(const TuneResult& result, const Resolution& resolution,
                                  nlohmann::ordered_json& summary) const {
  const double default_ms = result.default_cost.amount / 1e6;
  // The machine's speed drifts during a run, so only the estimated gain carries over to the last race.
  summary["latency_ms"] = {{"default", default_ms},
                           {"tuned", result.tuned_cost.amount / 1e6},
                           {"estimated", default_ms / result.progress.estimated_gain()},
                           {"kernels", result.kernel_cost.amount / 1e6}};
  summary["raced"] = result.is_raced;
  summary["layout_policy"] = result.layout_policy;
  summarise_build(resolution, summary);
  if (options_.budget) return;
  const BudgetOutlook outlook = budget_outlook(resolution, testbed_.cpu());
  summary["budget_outlook"] = {{"in_16_bits", outlook.in_16_bits}, {"in_8_bits", outlook.in_8_bits}};
}

std::optional<Tolerance> rounded_rows_tolerance(const LibraryInfo& library, const Notes& on_note) {
  constexpr double kRelL2 = 0.1;
  if (!has_kernels_in(kByteBlocksArithmetic, library.metadata) || budget_of(library)) return std::nullopt;
  on_note(say("the model's accuracy_level allows products of bytes, so the limit is a relative L2 error of ", kRelL2,
              "; for a strict check, build it with ", Term::kExact));
  return Tolerance{.rel_l2 = kRelL2};
}

}  // namespace tilewright
