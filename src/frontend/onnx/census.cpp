#include "frontend/onnx/census.h"

#include <set>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/limits.h"

namespace tilewright::frontend {
namespace {

// The number of nodes after inlining every function call. It saturates just past the limit.
class ExpandedCount {
 public:
  explicit ExpandedCount(const ModelDef& model) : model_(model) {}

  std::int64_t of(const GraphDef& graph, int depth = 0) {
    // The importer has a message of its own for deep nesting and for recursion.
    if (const auto [known, is_new] = counts_.emplace(&graph, 0); !is_new || depth > kDeepestNesting) {
      return known->second;
    }
    std::int64_t count = std::ssize(graph.nodes);
    for (const NodeDef& node : graph.nodes) {
      for (const GraphDef* subgraph : subgraphs_of(node)) count += of(*subgraph, depth + 1);
      if (const FunctionDef* function = local_function(model_, node)) count += of(function->body, depth + 1);
    }
    return counts_[&graph] = std::min(count, kMostNodes + 1);
  }

 private:
  const ModelDef& model_;
  std::map<const GraphDef*, std::int64_t> counts_;
};

}  // namespace

Census::Census(const ModelDef& model, const GraphDef& root) {
  std::set<const FunctionDef*> seen;
  for (std::vector<const GraphDef*> pending{&root}; !pending.empty();) {
    const GraphDef& graph = *pending.back();
    pending.pop_back();
    for (const NodeDef& node : graph.nodes) {
      ++node_count;
      if (!is_supported(model, node)) unsupported[{domain_name(node), node.op_type}].push_back(node.name);
      pending.append_range(subgraphs_of(node));
      const FunctionDef* function = local_function(model, node);
      if (function != nullptr && seen.insert(function).second) pending.push_back(&function->body);
    }
  }
}

void check_node_count(const ModelDef& model, const std::string& path) {
  if (ExpandedCount(model).of(model.graph) <= kMostNodes) return;
  throw InputError(
      {path, concat("with its functions expanded, the model has more nodes than the limit of ", kMostNodes)});
}

}  // namespace tilewright::frontend
