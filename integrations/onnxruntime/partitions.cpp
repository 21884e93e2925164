#include "integrations/onnxruntime/partitions.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "compiler/model.h"
#include "integrations/onnxruntime/submodel.h"
#include "support/format.h"

namespace tilewright::provider {
namespace {

using NodeIds = std::set<std::size_t>;

// A node's stage counts how often its longest chain of producers has left the provider. So the nodes of one stage
// depend on no refused node that depends on them.
std::vector<Nodes> stages_of(const Nodes& nodes, const NodeIds& refused) {
  struct Made {
    std::size_t stage = 0;
    bool is_ours = false;
  };
  std::map<std::string, Made> made;
  std::map<std::size_t, Nodes> stages;
  for (const Ort::ConstNode& node : nodes) {
    Made own{.is_ours = !refused.contains(node.GetId())};
    for (const std::string& name : names_of(values_read_by(node))) {
      const Made read = made[name];
      own.stage = std::max(own.stage, read.stage + (read.is_ours && !own.is_ours ? 1 : 0));
    }
    for (const std::string& name : names_of(values_made_by(node))) made[name] = own;
    if (own.is_ours) stages[own.stage].push_back(node);
  }
  return {std::from_range, std::views::values(stages)};
}

// Why some of these nodes cannot be compiled together, by their ids.
std::map<std::size_t, Message> objections_to(const Ort::ConstGraph& graph, const Nodes& nodes,
                                             const ModelOptions& options) {
  const NodeIds inside(std::from_range, nodes | std::views::transform(&Ort::ConstNode::GetId));
  const auto is_outside = [&](const Ort::ValueInfoConsumerProducerInfo& user) {
    return user.node == nullptr || !inside.contains(user.node.GetId());
  };
  std::map<std::size_t, Message> objections;
  Values outputs;
  for (const Ort::ConstNode& node : nodes) {
    Values crossing = values_made_by(node);
    std::erase_if(crossing, [&](const Ort::ConstValueInfo& value) {
      return !value.IsGraphOutput() && std::ranges::none_of(value.GetConsumers(), is_outside);
    });
    outputs.append_range(crossing);
    for (const Ort::ConstValueInfo& value : values_read_by(node)) {
      if (has_packed_elements(value) && !value.IsConstantInitializer() && is_outside(value.GetProducerNode()))
        crossing.push_back(value);
    }
    if (std::ranges::any_of(crossing, has_packed_elements))
      objections[node.GetId()] = "it would exchange elements of less than a byte with ONNX Runtime";
    if (std::ranges::any_of(crossing, is_container))
      objections[node.GetId()] = "it would give ONNX Runtime a sequence, an optional or a map";
  }
  const Submodel model = submodel_of(graph, nodes, outputs, options);
  for (const auto& [node, support] :
       std::views::zip(nodes, node_support(model.source, import_options(model.options)))) {
    if (!support.is_supported) objections[node.GetId()] = support.reason;
  }
  return objections;
}

}  // namespace

std::vector<Nodes> partition(const Ort::ConstGraph& graph, const ModelOptions& options, const Notes& on_note) {
  const Nodes nodes = graph.GetNodes();
  NodeIds refused;
  for (const Ort::ConstNode& node : nodes) {
    if (!node.GetEpName().empty()) refused.insert(node.GetId());
  }
  // Each cut may turn a shape that was folded into data, which further nodes then cannot take.
  while (true) {
    const std::size_t refused_before = refused.size();
    std::vector<Nodes> stages = stages_of(nodes, refused);
    for (const Nodes& stage : stages) {
      const std::map<std::size_t, Message> objections = objections_to(graph, stage, options);
      for (const Ort::ConstNode& node : stage) {
        const auto objection = objections.find(node.GetId());
        if (objection == objections.end()) continue;
        refused.insert(node.GetId());
        on_note(say("node '", printable(node.GetName()), "' (", printable(node.GetOperatorType()),
                    ") is left to ONNX Runtime: ", objection->second));
      }
    }
    if (refused.size() == refused_before) return stages;
  }
}

}  // namespace tilewright::provider
