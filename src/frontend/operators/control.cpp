// If, Loop and Scan.
#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "frontend/onnx/open_block.h"
#include "frontend/operators/appends.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/containers.h"
#include "frontend/operators/loops.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "support/error.h"

namespace tilewright::frontend {
namespace {

using Outlines = std::vector<Outline>;

Outlines outlines_of(const Node& node, const Values& values) {
  Outlines outlines;
  for (const Value& value : values) outlines.push_back(outline_of(node, value));
  return outlines;
}

Tensors all_taken_apart(const Node& node, const Values& values, const Outlines& outlines) {
  Tensors parts;
  for (std::size_t k = 0; k < values.size(); ++k) parts.append_range(taken_apart(node, values[k], outlines[k]));
  return parts;
}

std::vector<TensorType> all_part_types(GraphBuilder& builder, const Outlines& outlines) {
  std::vector<TensorType> types;
  for (const Outline& outline : outlines) types.append_range(part_types(builder, outline));
  return types;
}

Values all_put_together(const Outlines& outlines, std::span<const Tensor> parts) {
  Values values;
  for (const Outline& outline : outlines) values.push_back(put_together(outline, parts));
  return values;
}

Tensors tensors_among(const Node& node, std::span<const Value> values) {
  Tensors tensors;
  for (const Value& value : values) {
    if (!std::holds_alternative<Tensor>(value)) node.fail("its body must give a tensor, not ", outline_of(node, value));
    tensors.push_back(std::get<Tensor>(value));
  }
  return tensors;
}

Expr condition_of(const Node& node, const Tensor& tensor) {
  if (tensor.type != DType::kBool) node.fail("its condition must be a bool, not ", tensor);
  return scalar_of(node, tensor);
}

// One branch of an If, lowered into a block that is not yet in the graph.
struct Arm {
  Block block;
  Values results;
  std::optional<InputError> failure;
};

Arm import_arm(const Node& node, const GraphDef& graph) {
  OpenBlock block(node.builder());
  try {
    Values results = node.import_graph(graph, {});
    return {block.close({}), std::move(results)};
  } catch (const InputError& error) {
    return {.failure = error};
  }
}

// Inlines one branch, and makes any run that would take the other end with an error.
Values only_arm(const Node& node, Arm& arm, const Expr& is_taken, const Message& otherwise) {
  node.require(is_taken, otherwise);
  splice(arm.block, node.builder());
  return arm.results;
}

Values lower_if(const Node& node) {
  GraphBuilder& builder = node.builder();
  const Expr condition = condition_of(node, node.input(0));
  const std::array graphs{&node.graph("then_branch"), &node.graph("else_branch")};
  if (graphs[0]->outputs.size() != graphs[1]->outputs.size()) {
    node.fail("its branches have ", graphs[0]->outputs.size(), " and ", graphs[1]->outputs.size(), " outputs");
  }
  if (const auto known = condition.as_integer()) return node.import_graph(*graphs[*known != 0 ? 0 : 1], {});

  std::array arms{import_arm(node, *graphs[0]), import_arm(node, *graphs[1])};
  const std::array is_taken{condition, !condition};
  if (arms[0].failure && arms[1].failure) throw InputError(*arms[0].failure);
  // A branch that fails to lower was often exported for other shapes, and is never taken at these.
  for (const int k : {0, 1}) {
    if (!arms[k].failure) continue;
    node.report_failed_branch(*arms[k].failure);
    return only_arm(node, arms[1 - k], is_taken[1 - k],
                    say("it takes a branch that cannot run: ", arms[k].failure->message()));
  }

  Outlines outlines;
  for (std::size_t output = 0; output < graphs[0]->outputs.size(); ++output) {
    const Outline a = outline_of(node, arms[0].results[output]);
    const Outline b = outline_of(node, arms[1].results[output]);
    if (const std::optional<Outline> both = covering(a, b)) {
      outlines.push_back(*both);
      continue;
    }
    const std::string cause = concat("its branches give ", a, " and ", b, " for output ", output);
    if (a.kind != b.kind || a.element != b.element) node.fail(cause);
    node.report_differing_ranks();
    // This is how PyTorch squeezes an axis of unknown extent, which is meant to be 1.
    const int k = a.shape.value().size() < b.shape.value().size() ? 0 : 1;
    return only_arm(node, arms[k], is_taken[k],
                    say(cause, ", and only the lower rank was compiled; to have the other, fix the sizes with ",
                        Term::kInputShapes));
  }

  Step step{.action = Branch{}, .inputs = {reshaped(node, node.input(0), {}).id}};
  for (Arm& arm : arms) {
    OpenBlock block(builder);
    splice(arm.block, builder);
    step.blocks.push_back(block.close(all_taken_apart(node, arm.results, outlines)));
  }
  return all_put_together(outlines, builder.add_step(std::move(step), all_part_types(builder, outlines)));
}

// Without the extents that are bound inside a loop's body.
CommonShape seen_from_outside(GraphBuilder& builder, const Block& body, CommonShape shape) {
  std::unordered_set<Expr> outer_sizes;
  for_each_step(body, [&](const Step& step) {
    for (const TensorId input : step.inputs) {
      if (input < body.parameters[0]) outer_sizes.insert_range(collect(builder.graph()[input].type.shape, Op::kSize));
    }
  });
  const auto is_outer = [&](const Expr& size) { return !size->name.starts_with('#') || outer_sizes.contains(size); };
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
      node.fail("carried value ", k, " changes from ", outlines[k], " to ", changed,
                ", but must keep its type and rank");
    const bool is_first_seen = !outlines[k].shape && both->shape;
    outlines[k] = *both;
    if (!is_first_seen) continue;
    // These extents come from inside the body, where sizes change from one iteration to the next.
    const auto is_fresh = [](const Expr& size) { return size->name.starts_with('#'); };
    for (std::optional<Expr>& extent : *outlines[k].shape) {
      if (extent && std::ranges::any_of(collect(*extent, Op::kSize), is_fresh)) extent.reset();
    }
  }
  return outlines;
}

Values outputs_of(Iteration results) {
  results.carried.append_range(results.collected);
  return results.carried;
}

Values lower_loop(const Node& node) {
  const GraphDef& body = node.graph("body");
  Values initial(node.values().begin() + std::min(node.input_count(), 2), node.values().end());
  if (body.outputs.size() <= initial.size()) {
    node.fail("its body has ", body.outputs.size(), " outputs, too few for the condition and ", initial.size(),
              " carried values");
  }
  const Expr most = node.has_input(0) ? scalar_of(node, node.input(0)) : Expr(Interval{}.max);
  const Expr start = node.has_input(1) ? condition_of(node, node.input(1)) : Expr(true);
  if ((most <= 0 || !start).is(1) && body.outputs.size() == initial.size() + 1) return initial;
  const bool only_counts = node.has_input(0) && !node.has_input(1);
  // Some exporters declare the iteration and the condition as lists of one.
  const auto argument = [&](int input, const Expr& value) {
    const bool is_list = std::cmp_less(input, body.inputs.size()) && body.inputs[input].type.shape &&
                         body.inputs[input].type.shape->size() == 1;
    return node.builder().from_elements(value.type(), is_list ? Dims{1} : Dims{}, {value});
  };
  // Each iteration gets these sequences empty, so it gives just what it appends.
  std::map<std::size_t, Value> growing;
  for (std::size_t k = 0; k < initial.size(); ++k) {
    const bool is_sequence = as<List>(initial[k]) != nullptr || as<PackedSequence>(initial[k]) != nullptr;
    if (is_sequence && only_appends(body, 2 + k, 1 + k))
      growing.emplace(k, std::exchange(initial[k], contained(List{outline_of(node, initial[k]).element, {}})));
  }
  Iteration results = looped(node, most, start, initial, [&](const Expr& iteration, const Values& carried) {
    Values inputs{argument(0, iteration), argument(1, true)};
    inputs.append_range(carried);
    const Values outputs = node.import_graph(body, inputs);
    const auto collected = outputs.begin() + 1 + std::ssize(carried);
    const Tensor go_on = tensors_among(node, std::span(outputs).first(1))[0];
    Iteration next{Values(outputs.begin() + 1, collected), tensors_among(node, {collected, outputs.end()}),
                   only_counts ? Expr(true) : condition_of(node, go_on)};
    for (const std::size_t k : growing | std::views::keys)
      next.appended.push_back(std::exchange(next.carried[k], carried[k]));
    return next;
  });
  for (auto appended = results.appended.begin(); const auto& [k, before] : growing)
    results.carried[k] = chained(node, before, *appended++);
  return outputs_of(std::move(results));
}

// The elements at one index of an axis, without that axis.
Tensor item_of(const Node& node, const Tensor& x, int axis, const Expr& index) {
  return node.compute(joined(part(x.shape, 0, axis), part(x.shape, axis + 1)),
                      [&](const Exprs& i) { return x(joined(joined(part(i, 0, axis), {index}), part(i, axis))); });
}

// An attribute with a number for each scanned tensor, which is zero by default.
Dims per_scanned(const Node& node, std::string_view attribute, std::int64_t count) {
  const Dims values = node.has_attribute(attribute) ? node.integers(attribute) : Dims(count, 0);
  if (std::ssize(values) != count) node.fail("the attribute '", attribute, "' must have ", count, " values");
  return values;
}

// `inputs` are the states, then the tensors to scan. The first `length` items count, or all.
Iteration scanned(const Node& node, const Tensors& inputs, const std::optional<Expr>& length = {}) {
  const GraphDef& body = node.graph("body");
  const std::int64_t count = node.integer("num_scan_inputs");
  const std::int64_t states = std::ssize(inputs) - count;
  if (count < 1 || states < 0 || std::ssize(body.outputs) < states) {
    node.fail("the attribute 'num_scan_inputs' is ", count, ", which does not fit its inputs and outputs");
  }
  Dims axes = per_scanned(node, "scan_input_axes", count);
  const Dims backwards = per_scanned(node, node.opset() < 9 ? "directions" : "scan_input_directions", count);
  for (std::int64_t k = 0; k < count; ++k) {
    axes[k] = normalised_axis(node, axes[k], inputs[states + k].rank());
    node.require(eq(inputs[states + k].shape[axes[k]], inputs[states].shape[axes[0]]), "cannot scan ", inputs[states],
                 " and ", inputs[states + k], " together: their lengths differ");
  }
  const Expr steps = length.value_or(inputs[states].shape[axes[0]]);
  const Values initial(inputs.begin(), inputs.begin() + states);
  Iteration results = looped(node, steps, true, initial, [&](const Expr& step, Values arguments) {
    for (std::int64_t k = 0; k < count; ++k) {
      arguments.emplace_back(item_of(node, inputs[states + k], axes[k], backwards[k] != 0 ? steps - 1 - step : step));
    }
    const Values outputs = node.import_graph(body, arguments);
    return Iteration{Values(outputs.begin(), outputs.begin() + states),
                     tensors_among(node, std::span(outputs).subspan(states))};
  });

  const Dims output_axes = per_scanned(node, "scan_output_axes", std::ssize(results.collected));
  const Dims prepends = per_scanned(node, "scan_output_directions", std::ssize(results.collected));
  for (std::size_t k = 0; k < results.collected.size(); ++k) {
    const Tensor stack = results.collected[k];
    const int axis = normalised_axis(node, output_axes[k], stack.rank());
    if (axis == 0 && prepends[k] == 0) continue;
    const Shape shape = joined(joined(part(stack.shape, 1, axis + 1), {steps}), part(stack.shape, axis + 1));
    results.collected[k] = node.compute(shape, [&](const Exprs& i) {
      return stack(
          joined(joined({prepends[k] != 0 ? steps - 1 - i[axis] : i[axis]}, part(i, 0, axis)), part(i, axis + 1)));
    });
  }
  return results;
}

// At opset 8 every tensor has a batch axis first, and each sequence of the batch may have a length of its own.
Values lower_batched_scan(const Node& node) {
  const Tensors inputs = node.inputs(1);
  const Tensor& last = node.input_of_rank(node.input_count() - 1, 2, Node::kAnyRank);
  const Expr& longest = last.extent(1);
  for (const Tensor& input : inputs) {
    node.require(input.rank() > 0 ? eq(input.extent(0), last.extent(0)) : Expr(false), "the batch axes of ", input,
                 " and ", last, " differ");
  }
  if (node.has_input(0)) require_shape(node, node.input(0), {last.extent(0)}, "the list of lengths");
  return outputs_of(looped(node, last.extent(0), true, {}, [&](const Expr& batch, const Values& /*carried*/) {
    Tensors items;
    for (const Tensor& input : inputs) items.push_back(item_of(node, input, 0, batch));
    const Expr length = node.has_input(0) ? size_of(node, node.input(0)({batch})) : longest;
    node.require(length <= longest, "a sequence's length is past the end of ", last);
    const Iteration one = scanned(node, items, length);
    Tensors results = tensors_among(node, one.carried);
    for (const Tensor& stack : one.collected) {
      const Expr zero = zero_of(node, stack.type);
      results.push_back(node.compute(replaced(stack.shape, 0, longest),
                                     [&](const Exprs& i) { return select(i[0] < length, stack(i), zero); }));
    }
    return Iteration{.collected = results};
  }));
}

Values lower_scan(const Node& node) {
  return node.opset() < 9 ? lower_batched_scan(node) : outputs_of(scanned(node, node.inputs()));
}

}  // namespace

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

void add_control_operators(OperatorTable& table) {
  table.add("If", lower_if, Halves::kKept);
  table.add("Loop", lower_loop, Halves::kKept);
  table.add("Scan", lower_scan, Halves::kKept);
}

}  // namespace tilewright::frontend
