#include "graph/narrow/narrow.h"

#include <functional>

#include "graph/narrow/steps.h"
#include "graph/rewrites/sites.h"

namespace tilewright {
namespace {

void for_each_task(Graph& graph, const std::function<void(Step&)>& visit) {
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      if (std::holds_alternative<RunTask>(step.action)) visit(step);
    }
  });
}

// The conversion then runs once, in the producer's epilogue.
void store_narrow(Graph& graph) {
  std::vector<bool> is_tolerated = tensors_between_tasks(graph);
  std::vector<bool> is_wanted(is_tolerated.size());
  for_each_task(graph, [&](const Step& reader) {
    for (const TensorId id : reader.inputs) {
      if (!tolerates_bfloat16(reader)) is_tolerated[id] = false;
      if (gains_from_bfloat16(reader, graph[id].type)) is_wanted[id] = true;
    }
  });
  const auto is_narrow = [&](TensorId id) { return is_tolerated[id] && is_wanted[id]; };
  for_each_task(graph, [&](Step& step) {
    for (std::size_t input = 0; input < step.inputs.size(); ++input) {
      if (is_narrow(step.inputs[input])) load_bfloat16(input, step);
    }
    if (!is_narrow(step.outputs[0])) return;
    store_bfloat16(step);
    graph[step.outputs[0]].type.element = DType::kBFloat16;
  });
}

}  // namespace

Graph narrowed(Graph graph, const LayerArithmetics& layers) {
  if (layers.empty()) return graph;
  name_sites(graph);
  for_each_task(graph, [&](Step& step) {
    if (const auto layer = layers.find(graph[step.outputs[0]].site); layer != layers.end())
      set_arithmetic(layer->second, step, graph);
  });
  store_narrow(graph);
  return graph;
}

}  // namespace tilewright
