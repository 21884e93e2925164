#include "graph/workload.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/analysis.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string label_of(const Step& step, const Workload& workload) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::string> operators;
  for (const Origin& origin : step.origins) {
    if (!std::ranges::contains(operators, origin.op_type)) operators.push_back(origin.op_type);
  }
  if (operators.size() > kMostNamed) {
    operators.resize(kMostNamed);
    operators.back() = "...";
  }
  const Dims dims = evaluate_sizes(workload.task->output().shape, workload.size_values());
  return concat(join(operators, "+"), " ", dims_text(dims));
}

Expr real(const Expr& count) { return cast(DType::kFloat64, count); }

// At most, of each input and then of each stage. A lookup in a large table, or a slice, touches only a part of it.
Exprs elements_loaded(const Task& task) {
  Exprs counts(task.inputs.size() + task.stages.size(), 0.0);
  for (const Stage& stage : task.stages) {
    for (const Expr& load : collect(stage.body, Op::kLoad))
      counts[load->id()] = counts[load->id()] + real(product(extents_of(axes_in(load))));
  }
  return counts;
}

double evaluated(const Expr& formula, const SizeValues& values) {
  return substitute(formula, Bindings(values.begin(), values.end())).as_real().value();
}

}  // namespace

std::string dims_text(const Dims& dims) { return dims.empty() ? "scalar" : join(dims, "x"); }

SizeValues Workload::size_values() const {
  SizeValues values;
  for (std::size_t i = 0; i < sizes.size(); ++i) values.emplace(task->sizes[i]->name, sizes[i]);
  return values;
}

std::string Workload::layouts_text() const {
  std::vector<std::string> names;
  for (const Layout& layout : layouts) names.push_back(to_text(layout));
  return join(names, ",");
}

std::string Workload::id() const {
  return concat(task_key, "/", layouts_text(), "/", join(sizes, ","), own_site.empty() ? "" : "@", own_site);
}

double Workload::operations() const { return evaluated(operations_formula(), size_values()); }

Expr Workload::operations_formula() const {
  Expr total = 0.0;
  for (const Stage& stage : task->stages) {
    total = total + real(product(stage.shape)) * arithmetic_cost(stage.body);
    if (const std::optional<Expr> reduction = reduction_in(stage.body)) {
      const int for_each_term = is_contraction(stage.body) ? 2 : 1 + arithmetic_cost((*reduction)[0]);
      total = total + real(reduced_terms(stage)) * for_each_term;
    }
  }
  return total;
}

double Workload::multiply_adds() const {
  double total = 0;
  for (const Stage& stage : task->stages) total += multiply_adds(stage);
  return total;
}

double Workload::multiply_adds(const Stage& stage) const {
  return is_contraction(stage.body) ? static_cast<double>(evaluate_size(reduced_terms(stage), size_values())) : 0;
}

double Workload::bytes() const { return evaluated(bytes_formula(), size_values()); }

Expr Workload::bytes_formula() const {
  const auto count = [](const TensorType& type) { return real(product(type.shape)); };
  const TensorType output = task->output();
  Expr total = count(output) * bytes_of(output.element);
  const std::int64_t weight_bytes = std::min(bytes_of(task->arithmetic->factors), bytes_of(task->arithmetic->weights));
  for (const auto& [input, most_read] : std::views::zip(task->inputs, elements_loaded(*task))) {
    const bool is_weight = input.is_constant && input.type.element == DType::kFloat32;
    total = total + min(count(input.type), most_read) * (is_weight ? weight_bytes : bytes_of(input.type.element));
  }
  return total;
}

Workload workload_of(const Step& step, const std::vector<Layout>& layouts, const SizeValues& typical) {
  const auto& run = std::get<RunTask>(step.action);
  Workload workload{.task = run.task,
                    .task_key = run.key,
                    .sizes = evaluate_sizes(run.sizes, typical),
                    .may_mix = run.may_mix,
                    .own_site = run.own_site};
  for (const TensorId input : step.inputs) workload.layouts.push_back(layouts[input]);
  workload.layouts.push_back(layouts[step.outputs[0]]);
  return workload;
}

std::vector<WorkloadUse> list_workloads(const Graph& graph, const std::vector<Layout>& layouts,
                                        const SizeValues& typical) {
  std::vector<WorkloadUse> uses;
  std::unordered_map<std::string, std::size_t> positions;
  for_each_step(graph.main, [&](const Step& step) {
    if (!std::holds_alternative<RunTask>(step.action)) return;
    const Workload workload = workload_of(step, layouts, typical);
    const auto [known, is_new] = positions.emplace(workload.id(), uses.size());
    if (is_new) uses.push_back({.workload = workload, .label = label_of(step, workload), .origins = step.origins});
    ++uses[known->second].count;
  });
  return uses;
}

}  // namespace tilewright
