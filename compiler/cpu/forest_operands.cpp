#include "compiler/cpu/forest_operands.h"

#include <algorithm>

#include "graph/patterns/forest.h"
#include "support/hash.h"
#include "support/random.h"

namespace tilewright {
namespace {

// Thresholds lie where the training data did, so each feature is drawn from those that it is tested against.
Array likely_examples(const Forest& forest, const Array& nodes, const Workload& workload) {
  constexpr std::int64_t kSampledNodes = 1 << 16;
  Rng rng(hash_text(workload.id()));
  const Array examples(forest.examples.element, evaluate_sizes(forest.examples.shape, workload.size_values()));
  const std::int64_t width = examples.dims()[1];
  std::vector<std::vector<double>> thresholds(std::max(width, forest.features));
  for (std::int64_t k = 0; k < std::min(kSampledNodes, forest.nodes); ++k) {
    const std::int64_t node = forest.nodes <= kSampledNodes ? k : rng.between(0, forest.nodes - 1);
    const Expr link = element_of(nodes, 2 * node + 1);
    if (forest.distance_to_child(link).is(0)) continue;
    const std::int64_t feature = forest.key_position(link)->integer % forest.features;
    thresholds[feature].push_back(forest.value_of(element_of(nodes, 2 * node))->real);
  }
  for (std::int64_t position = 0; position < examples.size(); ++position) {
    const std::vector<double>& likely = thresholds[position % width];
    if (!likely.empty()) examples.set_real(position, rng.pick(likely));
  }
  return examples;
}

}  // namespace

GivenOperands forest_operands(const Workload& workload, const Graph& graph) {
  const std::optional<Forest> forest = forest_in(*workload.task);
  GivenOperands operands;
  if (!forest) return operands;
  for_each_step(graph.main, [&](const Step& step) {
    const auto* run = std::get_if<RunTask>(&step.action);
    if (run == nullptr || run->key != workload.task_key || !operands.empty()) return;
    for (int input = Forest::kNodes; input < std::ssize(step.inputs); ++input)
      operands[input] = graph[step.inputs[input]].constant.value();
  });
  operands[Forest::kExamples] = likely_examples(*forest, operands.at(Forest::kNodes), workload);
  return operands;
}

}  // namespace tilewright
