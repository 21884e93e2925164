#include "frontend/operators/control/loops.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "frontend/onnx/limits.h"
#include "frontend/onnx/open_block.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/control/ranks.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Outlines outlines_of(const Node& node, const Values& values) {
  Outlines outlines;
  for (const Value& value : values) outlines.push_back(outline_of(node, value));
  return outlines;
}

// Without the extents that are bound inside a loop's body.
CommonShape seen_from_outside(GraphBuilder& builder, const Block& body, CommonShape shape) {
  std::unordered_set<Expr> outer_sizes;
  for_each_step(body, [&](const Step& step) {
    for (const TensorId input : step.inputs) {
      if (input < body.parameters[0]) outer_sizes.insert_range(collect(builder.graph()[input].type.shape, Op::kSize));
    }
  });
  const auto is_outer = [&](const Expr& size) { return !depends_on_data(size) || outer_sizes.contains(size); };
  for (std::optional<Expr>& extent : shape) {
    if (extent && !std::ranges::all_of(collect(*extent, Op::kSize), is_outer)) extent.reset();
  }
  return shape;
}

// The type of a loop's scan output.
TensorType stacked_type(GraphBuilder& builder, const Block& body, const Tensor& item, const Expr& count) {
  TensorType type{item.type, {count}};
  for (const std::optional<Expr>& extent : seen_from_outside(builder, body, {std::from_range, item.shape}))
    type.shape.push_back(extent ? *extent : builder.fresh_size());
  return type;
}

Outlines widened_for(const Node& node, Outlines outlines, const Values& next) {
  for (std::size_t k = 0; k < outlines.size(); ++k) {
    const Outline changed = outline_of(node, next[k]);
    const std::optional<Outline> both = covering(outlines[k], changed);
    if (!both)
      node.fail("carried value ", k, " changes from ", outlines[k], " to ", changed, ", but must keep its type");
    const bool is_first_seen = !outlines[k].shape && both->shape;
    outlines[k] = *both;
    if (!is_first_seen) continue;
    // These extents come from inside the body, where sizes change from one iteration to the next.
    for (std::optional<Expr>& extent : *outlines[k].shape) {
      if (extent && depends_on_data(*extent)) extent.reset();
    }
  }
  return outlines;
}

// A rank that grows with each iteration has no fixed point.
void limit_ranks(const Node& node, Values& carried) {
  for (Value& value : carried) {
    const auto* any = as<AnyRank>(value);
    if (any == nullptr) continue;
    Dims ranks = any->ranks;
    const std::int64_t highest = std::max(kHighestLateRank, std::ranges::min(ranks));
    if (std::erase_if(ranks, [&](std::int64_t rank) { return rank > highest; }) > 0)
      value = narrowed_to(node, *any, ranks, "a carried value");
  }
}

}  // namespace

Tensors tensors_among(const Node& node, std::span<const Value> values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(single_tensor(node, value));
  return tensors;
}

Values outputs_of(Iteration results) {
  results.carried.append_range(results.collected);
  return results.carried;
}

Iteration looped(const Node& node, const Expr& most, const Expr& start, const Values& initial, const LoopBody& body) {
  GraphBuilder& builder = node.builder();
  if (most.is(1) && start.is(1)) {
    Iteration only = body(0, initial);
    for (Tensor& item : only.collected) item = reshaped(node, item, joined({1}, item.shape));
    return only;
  }

  // A fixed point: the body is imported for the initial shapes, then again with each extent that it changes left open.
  Outlines outlines = outlines_of(node, initial);
  Outlines appended;
  Step step;
  Iteration next;
  while (step.blocks.empty()) {
    OpenBlock block(builder);
    const Tensor counter = builder.parameter({DType::kInt64, {}});
    builder.parameter({DType::kBool, {}});
    Tensors parameters;
    for (const TensorType& type : all_part_types(builder, outlines)) parameters.push_back(builder.parameter(type));
    const Expr iteration = builder.fresh_size();
    builder.add_step({.action = BindSize{iteration}, .inputs = {counter.id}}, {});
    next = body(iteration, all_put_together(outlines, parameters));
    limit_ranks(node, next.carried);
    if (Outlines wider = widened_for(node, outlines, next.carried); wider != outlines) {
      outlines = std::move(wider);
      continue;
    }
    Tensors results{scalar_tensor(node, DType::kBool, next.go_on)};
    results.append_range(all_taken_apart(node, next.carried, outlines));
    results.append_range(next.collected);
    appended = outlines_of(node, next.appended);
    results.append_range(all_taken_apart(node, next.appended, appended));
    step.blocks.push_back(block.close(results));
  }

  step.inputs = {scalar_tensor(node, DType::kInt64, most).id, scalar_tensor(node, DType::kBool, start).id};
  for (const Tensor& part : all_taken_apart(node, initial, outlines)) step.inputs.push_back(part.id);
  const bool is_counted = start.is(1) && next.go_on.is(1) && !next.collected.empty();
  const Expr count = is_counted ? builder.as_size(max(most, 0)) : builder.fresh_size();
  std::vector<TensorType> types = all_part_types(builder, outlines);
  for (const Tensor& item : next.collected) types.push_back(stacked_type(builder, step.blocks[0], item, count));
  for (Outline& outline : appended) {
    if (outline.shape) outline.shape = seen_from_outside(builder, step.blocks[0], *outline.shape);
  }
  const std::vector<TensorType> joined_types = all_part_types(builder, appended);
  types.append_range(joined_types);
  step.action = Loop{joined_types.size()};
  const Tensors outputs = builder.add_step(std::move(step), types);
  const auto first_joined = outputs.end() - std::ssize(joined_types);
  return {.carried = all_put_together(outlines, outputs),
          .collected = Tensors(first_joined - std::ssize(next.collected), first_joined),
          .appended = all_put_together(appended, {first_joined, outputs.end()})};
}

}  // namespace tilewright::frontend
