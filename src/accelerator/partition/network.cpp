#include "accelerator/partition/network.h"

#include <algorithm>
#include <ranges>

#include "graph/dataflow.h"
#include "ir/interpreter.h"

namespace tilewright::accelerator {

TensorIds all_inputs(const Step& step) {
  TensorIds inputs = step.inputs;
  for (const Block& block : step.blocks) {
    inputs.append_range(block.results);
    for (const Step& inner : block.steps) inputs.append_range(all_inputs(inner));
  }
  return inputs;
}

Network::Network(const ImportedModel& model, Chunking chunking)
    : model_(model),
      chunking_(std::move(chunking)),
      graph_(model.graph),
      is_constant_(model.graph.tensors.size()),
      bodies_(is_constant_.size()),
      makers_(is_constant_.size()),
      producers_(is_constant_.size()),
      readers_(is_constant_.size()),
      runs_(model.nodes.size()),
      variables_(model.nodes.size()) {
  for (TensorInfo& tensor : graph_.tensors) tensor.type.shape = chunking_.chunk_shape(tensor.type.shape);
  find_constants();
  find_steps();
  for (const ModelNode& node : nodes() | std::views::reverse) link(node);
  for (Nodes& readers : readers_) std::ranges::reverse(readers);
}

void Network::find_constants() {
  for (std::size_t id = 0; id < is_constant_.size(); ++id) is_constant_[id] = graph().tensors[id].constant.has_value();
  is_from_sizes_ = is_constant_;
  for (const Step& step : graph().main.steps) {
    const auto* compute = std::get_if<Compute>(&step.action);
    if (compute == nullptr) continue;
    const TensorId id = step.outputs[0];
    const bool is_fixed = is_static(id) && !compute->body->contains(Op::kSize) &&
                          std::ranges::all_of(step.inputs, [&](TensorId input) { return is_static(input); });
    bodies_[id] = is_fixed ? compute->body : chunking_.chunk_body(model_graph(), step);
    is_from_sizes_[id] = std::ranges::all_of(step.inputs, [&](TensorId input) { return is_from_sizes_[input]; });
    is_constant_[id] = is_fixed && std::ranges::all_of(step.inputs, [&](TensorId input) { return is_constant(input); });
  }
}

void Network::find_steps() {
  const std::vector<Step>& steps = graph().main.steps;
  std::size_t end = 0;
  for (const ModelNode& node : nodes()) {
    const std::size_t begin = end;
    while (end < steps.size() && (steps[end].outputs.empty() || steps[end].outputs[0] < node.end_tensor)) ++end;
    steps_.emplace_back(begin, end);
  }
}

// Its readers must be linked already.
void Network::link(const ModelNode& node) {
  bool is_needed = false;
  for (const TensorId id : node.outputs) {
    if (id >= 0 && id < node.first_tensor) continue;  // An alias of its input.
    if (id >= 0) makers_[id] = &node;
    if (id >= 0 && is_constant(id)) continue;
    is_needed = is_needed || id < 0 || is_output(id) || !readers_[id].empty();
    if (id >= 0) producers_[id] = &node;
  }
  runs_[position(node)] = is_needed;
  if (!is_needed) return;

  TensorIds inputs = node.inputs;
  TensorIds loaded;
  for (auto [step, end] = steps(node); step < end; ++step) {
    loaded.append_range(all_inputs(graph().main.steps[step]));
    // An If whose condition is known leaves the steps of one branch.
    if (is_a(&node, "If") || !graph().main.steps[step].blocks.empty())
      inputs.append_range(all_inputs(graph().main.steps[step]));
  }
  for (const TensorId id : inputs) {
    if (id < 0 || id >= node.first_tensor || is_constant(id)) continue;
    // The importer has folded it into the node's sizes, as it does with the shape of a Reshape.
    if (is_from_sizes_[id] && !std::ranges::contains(loaded, id)) continue;
    if (!readers_[id].empty() && readers_[id].back() == &node) continue;
    readers_[id].push_back(&node);
    variables_[position(node)].push_back(id);
  }
}

bool Network::is_output(TensorId id) const { return std::ranges::contains(graph().main.results, id); }

const ModelNode* Network::only_reader(TensorId id) const {
  return readers_[id].size() == 1 && !is_output(id) ? readers_[id].front() : nullptr;
}

bool Network::has_independent_rows(const ModelNode& node) const {
  const auto is_fixed = [&](TensorId id) { return id < 0 || is_static(id); };
  if (std::ranges::all_of(variables(node), is_fixed) && std::ranges::all_of(node.outputs, is_fixed)) return true;
  return std::ranges::all_of(node.outputs, [&](TensorId id) { return has_chunk_bodies(id, node); });
}

bool Network::has_chunk_bodies(TensorId id, const ModelNode& node) const {
  if (id < node.first_tensor || is_constant(id)) return true;
  return bodies_[id] && std::ranges::all_of(loaded_tensors(*bodies_[id]),
                                            [&](TensorId input) { return has_chunk_bodies(input, node); });
}

bool Network::is_static(TensorId id) const {
  return std::ranges::none_of(whole_shape(id), [](const Expr& extent) { return extent->contains(Op::kSize); });
}

Dims Network::dims(TensorId id) const { return evaluate_sizes(graph()[id].type.shape, {}); }

const Array& Network::constant(TensorId id) const {
  if (graph()[id].constant) return *graph()[id].constant;
  if (!evaluated_.contains(id)) evaluated_[id] = evaluate({graph()[id].type.shape, *bodies_[id]});
  return evaluated_.at(id);
}

Array Network::evaluate(const Stage& stage) const {
  return tilewright::evaluate(stage, [&](int id) { return constant(id); });
}

std::optional<Stage> Network::formula(TensorId id, TensorId source) const {
  const Shape& shape = graph()[id].type.shape;
  if (id == source) return Stage{shape, load(type(id), id, axes_of(shape))};
  if (id < source || !bodies_[id] || (*bodies_[id])->contains(Op::kReduce)) return std::nullopt;
  Expr body = *bodies_[id];
  for (const TensorId input : loaded_tensors(body)) {
    if (input == source || is_constant(input)) continue;
    const std::optional<Stage> inner = formula(input, source);
    if (!inner) return std::nullopt;
    body = inlined(body, input, *inner);
  }
  return Stage{shape, body};
}

}  // namespace tilewright::accelerator
