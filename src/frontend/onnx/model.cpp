#include "frontend/onnx/model.h"

#include <set>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "support/error.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

using Producers = std::unordered_map<std::string_view, std::size_t>;

[[noreturn]] void refuse(const NodeDef& node, std::string cause) {
  throw InputError({.where = describe_node(node.name, node.op_type), .cause = std::move(cause)});
}

Producers find_producers(const GraphDef& graph) {
  Producers producers;
  for (std::size_t position = 0; position < graph.nodes.size(); ++position) {
    for (const std::string& output : graph.nodes[position].outputs) {
      if (output.empty()) continue;
      const auto [earlier, is_new] = producers.emplace(output, position);
      if (is_new) continue;
      refuse(graph.nodes[position],
             concat("its output '", output, "' is also produced by node '", graph.nodes[earlier->second].name, "'"));
    }
  }
  return producers;
}

// Depth first, with a stack of its own, since a chain of nodes can be very long.
std::vector<std::size_t> producers_first(const GraphDef& graph, std::vector<std::vector<std::size_t>> waits_for) {
  enum class State : std::uint8_t { kNew, kOpen, kPlaced };
  std::vector<State> states(graph.nodes.size(), State::kNew);
  std::vector<std::size_t> order;
  for (std::size_t root = 0; root < graph.nodes.size(); ++root) {
    if (states[root] == State::kPlaced) continue;
    for (std::vector<std::size_t> path{root}; !path.empty();) {
      const std::size_t node = path.back();
      states[node] = State::kOpen;
      if (waits_for[node].empty()) {
        states[node] = State::kPlaced;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const std::size_t producer = waits_for[node].back();
      waits_for[node].pop_back();
      if (states[producer] == State::kOpen) {
        refuse(graph.nodes[producer], "the graph has a cycle: this node depends on its own output");
      }
      if (states[producer] == State::kNew) path.push_back(producer);
    }
  }
  return order;
}

std::string describe(const DeclaredExtent& extent) {
  if (extent.value) return std::to_string(*extent.value);
  return extent.name.empty() ? "?" : extent.name;
}

}  // namespace

std::string function_key(const std::string& domain, const std::string& name, const std::string& overload) {
  return domain + '\0' + name + '\0' + overload;
}

const FunctionDef* local_function(const ModelDef& model, const NodeDef& node) {
  const auto found = model.functions.find(function_key(node.domain, node.op_type, node.overload));
  return found == model.functions.end() ? nullptr : &found->second;
}

std::optional<DType> element_type(std::int64_t number) {
  if (number < 0 || number >= std::ssize(kTypeFacts) || bytes_of(static_cast<DType>(number)) == 0) return std::nullopt;
  return static_cast<DType>(number);
}

void sort_nodes(GraphDef& graph) {
  const Producers producers = find_producers(graph);
  std::unordered_set<std::string_view> inputs;
  for (const ValueDef& input : graph.inputs) inputs.insert(input.name);

  std::set<std::string> captures;
  const auto read = [&](const std::string& name, std::vector<std::size_t>& waits_for) {
    if (const auto producer = producers.find(name); producer != producers.end()) {
      waits_for.push_back(producer->second);
    } else if (!name.empty() && !inputs.contains(name) && !graph.initializers.contains(name)) {
      captures.insert(name);
    }
  };
  std::vector<std::vector<std::size_t>> waits_for;
  for (const NodeDef& node : graph.nodes) {
    waits_for.emplace_back();
    for (const std::string& name : names_read_by(node)) read(name, waits_for.back());
  }
  std::vector<std::size_t> unused;
  for (const ValueDef& output : graph.outputs) read(output.name, unused);
  graph.captures.assign(captures.begin(), captures.end());

  std::vector<NodeDef> sorted;
  for (const std::size_t node : producers_first(graph, std::move(waits_for))) {
    sorted.emplace_back(std::move(graph.nodes[node])).position = node;
  }
  graph.nodes = std::move(sorted);
}

std::vector<const GraphDef*> subgraphs_of(const NodeDef& node) {
  std::vector<const GraphDef*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute)) graphs.push_back(graph->get());
  }
  return graphs;
}

Names names_read_by(const NodeDef& node) {
  Names names = node.inputs;
  for (const GraphDef* subgraph : subgraphs_of(node)) names.append_range(subgraph->captures);
  return names;
}

std::string describe_node(const std::string& name, const std::string& op_type) {
  return concat("node '", name, "' (", op_type, ")");
}

std::string describe(const DeclaredType& type) {
  constexpr std::array kWrappers{"sequence of ", "optional ", "map to "};
  std::string text;
  for (const DeclaredType::Wrapper wrapper : type.wrappers) text += kWrappers[static_cast<std::size_t>(wrapper)];
  text += type.element ? name_of(*type.element) : "unknown";
  if (!type.shape) return text + "[...]";
  Names extents;
  for (const DeclaredExtent& extent : *type.shape) extents.push_back(describe(extent));
  return concat(text, "[", join(extents, ","), "]");
}

}  // namespace tilewright::frontend
