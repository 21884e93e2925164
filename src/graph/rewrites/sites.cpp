#include "graph/rewrites/sites.h"

#include <algorithm>
#include <unordered_set>

#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Sizes have the model's own names, so only constant extents count.
std::string outline_of(const TensorType& type) {
  std::string text(name_of(type.element));
  for (const Expr& extent : type.shape) text += ' ' + std::to_string(extent.as_integer().value_or(-1));
  return text;
}

// A sum, since the order of a step's inputs follows the order of the model's nodes.
std::uint64_t hash_of_inputs(const Graph& graph, const Step& step) {
  std::uint64_t sum = 0;
  for (const TensorId id : step.inputs)
    sum += hash_text(graph[id].site.empty() ? outline_of(graph[id].type) : graph[id].site);
  return sum;
}

}  // namespace

void name_sites(Graph& graph) {
  std::unordered_set<std::string> taken;
  for (const TensorInfo& tensor : graph.tensors) taken.insert(tensor.site);
  std::unordered_map<std::uint64_t, std::uint64_t> twins;
  for_each_step(graph.main, [&](const Step& step) {
    for (const TensorId id : step.outputs) {
      TensorInfo& tensor = graph[id];
      if (!tensor.site.empty()) continue;
      const std::uint64_t hash = hash_text(outline_of(tensor.type), hash_of_inputs(graph, step));
      do {
        tensor.site = to_hex(hash + twins[hash]++);
      } while (!taken.insert(tensor.site).second);
    }
  });
}

}  // namespace tilewright
