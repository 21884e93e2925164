#include "graph/dataflow.h"

#include <algorithm>

namespace tilewright {

Dataflow::Dataflow(const Graph& graph, Block& block)
    : graph_(graph), block_(block), escaping_(block.results.begin(), block.results.end()) {
  const auto escape = [&](const Step& step) {
    escaping_.insert(step.inputs.begin(), step.inputs.end());
    for (const Block& nested : step.blocks) escaping_.insert(nested.results.begin(), nested.results.end());
  };
  for (std::size_t step = 0; step < size(); ++step) {
    if (is_stage(step)) {
      producers_.emplace(output(step), step);
      for (const TensorId input : inputs(step)) readers_[input].insert(step);
    } else {
      escape(block.steps[step]);
      for (const Block& nested : block.steps[step].blocks) for_each_step(nested, escape);
    }
  }
}

bool Dataflow::is_stage(std::size_t step) const { return std::holds_alternative<Compute>(block_.steps[step].action); }

Stage Dataflow::stage(std::size_t step) const {
  return {graph_[output(step)].type.shape, std::get<Compute>(block_.steps[step].action).body};
}

std::optional<std::size_t> Dataflow::producer(TensorId id) const {
  const auto found = producers_.find(id);
  return found == producers_.end() ? std::nullopt : std::optional(found->second);
}

void Dataflow::absorb(std::size_t step, std::size_t absorbed, const Expr& body) {
  Step& reader = block_.steps[step];
  // A reduction names its task. Otherwise the nodes stay in the model's order.
  std::vector<Origin> origins = block_.steps[absorbed].origins;
  if (stage(step).body->contains(Op::kReduce)) std::swap(origins, reader.origins);
  add_origins(origins, reader.origins);
  reader.origins = std::move(origins);

  retire(step);
  set_body(reader, body);
  for (const TensorId input : reader.inputs) readers_[input].insert(step);
}

void Dataflow::retire(std::size_t step) {
  for (const TensorId input : inputs(step)) readers_[input].erase(step);
}

void insert_before(Block& block, std::map<std::size_t, Step> added) {
  std::vector<Step> steps;
  for (std::size_t position = 0; position < block.steps.size(); ++position) {
    if (added.contains(position)) steps.push_back(std::move(added.at(position)));
    steps.push_back(std::move(block.steps[position]));
  }
  block.steps = std::move(steps);
}

void set_body(Step& step, const Expr& body) {
  step.action = Compute{body};
  step.inputs = loaded_tensors(body);
}

void add_origins(std::vector<Origin>& origins, const std::vector<Origin>& more) {
  // A chain of thousands of reshapes must not make this quadratic.
  constexpr std::size_t kMostOrigins = 64;
  for (const Origin& origin : more) {
    if (origins.size() < kMostOrigins && !std::ranges::contains(origins, origin)) origins.push_back(origin);
  }
}

std::int64_t nominal_count(const Exprs& extents) {
  constexpr std::int64_t kNominalSize = 64;
  const Expr count = product(extents);
  SizeValues nominal;
  for (const Expr& size : collect(count, Op::kSize)) nominal.emplace(size->name, kNominalSize);
  return evaluate_size(count, nominal);
}

Exprs loads_of(const Expr& body, TensorId id) {
  Exprs loads = collect(body, Op::kLoad);
  std::erase_if(loads, [&](const Expr& load) { return load->id() != id; });
  return loads;
}

Expr inlined(const Expr& body, TensorId id, const Stage& producer) {
  return with_loads(body, id, [&](const Exprs& indices) { return producer.at(indices); });
}

}  // namespace tilewright
