#include "frontend/operators/control/appends.h"

#include <algorithm>
#include <set>

namespace tilewright::frontend {
namespace {

using Versions = std::set<std::string>;  // The names of the sequence, with and without what was appended.
using Positions = std::set<std::size_t>;

const GraphDef* graph_in(const Attribute& attribute) {
  const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute);
  return graph == nullptr ? nullptr : graph->get();
}

// Which of the graph's outputs are versions. Nothing if a node does more with one than append to it or pass it on.
std::optional<Positions> follow(const GraphDef& graph, Versions versions) {
  const auto is_version = [&](const std::string& name) { return versions.contains(name); };
  for (const NodeDef& node : graph.nodes) {
    std::vector<const GraphDef*> nested;
    for (const auto& [name, attribute] : node.attributes) {
      if (const GraphDef* inner = graph_in(attribute)) nested.push_back(inner);
    }
    const auto captures = [&](const GraphDef* inner) { return std::ranges::any_of(inner->captures, is_version); };
    if (std::ranges::none_of(node.inputs, is_version) && std::ranges::none_of(nested, captures)) continue;
    if (!node.domain.empty()) return std::nullopt;

    const bool appends = node.op_type == "SequenceInsert" && (node.inputs.size() == 2 || node.inputs.back().empty());
    std::optional<Positions> results;
    if (appends || node.op_type == "Identity") results = Positions{0};
    if (node.op_type == "If" && nested.size() == 2) {
      results = follow(*nested[0], versions);
      if (results != follow(*nested[1], versions)) return std::nullopt;
    }
    if (!results) return std::nullopt;
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      if (results->contains(k)) versions.insert(node.outputs[k]);
    }
  }
  Positions outputs;
  for (std::size_t k = 0; k < graph.outputs.size(); ++k) {
    if (is_version(graph.outputs[k].name)) outputs.insert(k);
  }
  return outputs;
}

}  // namespace

bool only_appends(const GraphDef& body, std::size_t input, std::size_t output) {
  return input < body.inputs.size() && follow(body, {body.inputs[input].name}) == Positions{output};
}

}  // namespace tilewright::frontend
