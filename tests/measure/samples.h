// Small graphs for the tests of measuring, logging and searching.
#pragma once

#include <functional>

#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "graph/workload.h"

namespace tilewright {

inline Graph graph_of(const std::function<Tensor(GraphBuilder&)>& make_output) {
  GraphBuilder builder;
  builder.set_origin({"sample", "Sample"});
  const Tensor output = make_output(builder);
  Graph graph = std::move(builder).finish({output});
  for (const TensorId id : graph.main.parameters) graph.input_names.push_back("x" + std::to_string(id));
  graph.output_names = {"y"};
  return optimise(std::move(graph));
}

inline Workload last_workload(const Graph& graph, const SizeValues& typical = {}) {
  return list_workloads(graph, std::vector<Layout>(graph.tensors.size()), typical).back().workload;
}

inline Graph matmul_graph(const Expr& rows, std::int64_t columns, std::int64_t depth) {
  return graph_of([&](GraphBuilder& builder) {
    const Array weights(DType::kFloat32, {depth, columns});
    for (std::int64_t i = 0; i < weights.size(); ++i) weights.set_real(i, static_cast<double>(i % 7) - 3);
    const Tensor a = builder.parameter({DType::kFloat32, {rows, depth}});
    const Tensor b = builder.constant(weights);
    const Expr k = axis("k", depth);
    return builder.compute({rows, columns}, [&](const Exprs& i) { return sum({k}, a({i[0], k}) * b({k, i[1]})); });
  });
}

}  // namespace tilewright
