#include "database/keys.h"

#include <set>

#include "support/hash.h"
#include "support/text.h"

namespace tilewright {

WorkloadKey key_of(const Workload& workload) { return {workload.task_key, workload.layouts_text(), workload.sizes}; }

Likeness likeness_of(const Workload& workload) {
  std::string pattern;
  Exprs extents;
  for (const Stage& stage : workload.task->stages) {
    for (const Expr& reduction : collect(stage.body, Op::kReduce)) {
      pattern += concat(static_cast<int>(reduction->reducer()), ' ', name_of(reduction.type()), ' ', stage.shape.size(),
                        ' ', reduction->operands.size() - 1, ';');
      extents.append_range(stage.shape);
      for (std::size_t i = 1; i < reduction->operands.size(); ++i) extents.push_back(extent_of(reduction[i]));
    }
  }
  if (pattern.empty()) {
    const TensorType output = workload.task->output();
    pattern = concat(name_of(output.element), ' ', output.shape.size());
    extents = output.shape;
  }
  if (const Arithmetic& own = *workload.task->arithmetic; !own.is_float32()) pattern += own.name;
  return {to_hex(hash_text(pattern)), evaluate_sizes(extents, workload.size_values())};
}

GraphKey key_of(const Graph& graph, const std::vector<SizeValues>& typical) {
  std::multiset<std::string> tasks;
  std::set<std::string> sized_tasks;
  for_each_step(graph.main, [&](const Step& step) {
    const auto* run = std::get_if<RunTask>(&step.action);
    if (run == nullptr) return;
    tasks.insert(run->key);
    for (const SizeValues& values : typical) {
      sized_tasks.insert(concat(run->key, ':', join(evaluate_sizes(run->sizes, values), ",")));
    }
  });
  // A race among plain sums says nothing of the other forms, so it is filed apart, as if it were at other sizes.
  if (graph.is_exact) sized_tasks.insert("exact");
  return {to_hex(hash_text(join(tasks, " "))), to_hex(hash_text(join(sized_tasks, " ")))};
}

}  // namespace tilewright
