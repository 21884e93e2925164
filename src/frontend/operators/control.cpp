// If, Loop and Scan.
#include <algorithm>
#include <array>
#include <expected>
#include <functional>
#include <map>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "frontend/onnx/limits.h"
#include "frontend/onnx/open_block.h"
#include "frontend/operators/appends.h"
#include "frontend/operators/branches.h"
#include "frontend/operators/calls.h"
#include "frontend/operators/containers.h"
#include "frontend/operators/loops.h"
#include "frontend/operators/ranks.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "support/error.h"

namespace tilewright::frontend {
namespace {

Outlines outlines_of(const Node& node, const Values& values) {
  Outlines outlines;
  for (const Value& value : values) outlines.push_back(outline_of(node, value));
  return outlines;
}

Tensors tensors_among(const Node& node, std::span<const Value> values) {
  Tensors tensors;
  for (const Value& value : values) tensors.push_back(single_tensor(node, value));
  return tensors;
}

Expr condition_of(const Node& node, const Tensor& tensor) {
  if (tensor.type != DType::kBool) node.fail("its condition must be a bool, not ", tensor);
  return scalar_of(node, tensor);
}

// Of a Loop's body. Its one element is the same at every rank.
Expr condition_of(const Node& node, const Value& value) {
  const auto* any = as<AnyRank>(value);
  return condition_of(node, single_tensor(node, any != nullptr ? any->padded : value));
}

std::expected<Arm, InputError> import_arm(const Node& node, const GraphDef& graph) {
  OpenBlock block(node.builder());
  try {
    Values results = node.import_graph(graph, {});
    return Arm{block.close({}), std::move(results)};
  } catch (const InputError& error) {
    return std::unexpected(error);
  }
}

Values lower_if(const Node& node) {
  const Expr condition = condition_of(node, node.input(0));
  const std::array graphs{&node.graph("then_branch"), &node.graph("else_branch")};
  if (graphs[0]->outputs.size() != graphs[1]->outputs.size()) {
    node.fail("its branches have ", graphs[0]->outputs.size(), " and ", graphs[1]->outputs.size(), " outputs");
  }
  const std::array<Case, 2> cases{{{condition, "its condition is true"}, {!condition, "its condition is false"}}};
  for (const int k : {0, 1}) {
    if (node.assumes(cases[k].condition)) return node.import_graph(*graphs[k], {});
  }

  std::array lowered{import_arm(node, *graphs[0]), import_arm(node, *graphs[1])};
  if (!lowered[0] && !lowered[1]) throw InputError(lowered[0].error());
  // A branch that fails to lower was often exported for other shapes, and is never taken at these.
  for (const int k : {0, 1}) {
    if (lowered[k]) continue;
    node.report_dead_end(lowered[k].error());
    node.rule_out(cases[k], lowered[k].error().problem());
    splice(lowered[1 - k]->block, node.builder());
    return lowered[1 - k]->results;
  }

  std::array arms{*std::move(lowered[0]), *std::move(lowered[1])};
  Outlines outlines;
  for (std::size_t output = 0; output < graphs[0]->outputs.size(); ++output) {
    const Outline a = outline_of(node, arms[0].results[output]);
    const Outline b = outline_of(node, arms[1].results[output]);
    const std::optional<Outline> both = covering(a, b);
    if (!both) node.fail("its branches give ", a, " and ", b, " for output ", output);
    outlines.push_back(*both);
    if (both->kind != Outline::Kind::kTensor || !both->has_any_rank() || !a.shape || !b.shape || !node.may_speculate())
      continue;
    // The nodes that follow had better move into the branches. The lower rank is the likelier, since this is how
    // PyTorch squeezes an axis of unknown extent.
    const int lower = a.shape->size() <= b.shape->size() ? 0 : 1;
    node.choose({{cases[lower], cases[1 - lower]}});
  }
  return branched(node, Tensors{reshaped(node, node.input(0), {})}, arms, outlines);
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

Values outputs_of(Iteration results) {
  results.carried.append_range(results.collected);
  return results.carried;
}

// A short loop, one iteration after another, so that each knows all that its body computes from constants. Nothing if
// the loop is too long, or if only run time knows when it ends.
std::optional<Iteration> unrolled(const Node& node, const Expr& most, const Expr& start, const Values& initial,
                                  const LoopBody& body) {
  constexpr std::int64_t kMostUnrolledNodes = 4096;
  const std::int64_t last_node = node.nodes_lowered() + kMostUnrolledNodes;
  OpenBlock block(node.builder());
  Iteration last{.carried = initial, .go_on = start};
  std::vector<Tensors> stacks;
  std::int64_t iteration = 0;
  for (; (last.go_on && iteration < most).is(1); ++iteration) {
    if (node.nodes_lowered() + iteration > last_node) return std::nullopt;
    last = body(iteration, last.carried);
    stacks.resize(last.collected.size());
    for (const auto& [stack, item] : std::views::zip(stacks, last.collected))
      stack.push_back(reshaped(node, item, joined({1}, item.shape)));
  }
  if (iteration == 0 || !(last.go_on && iteration < most).is(0)) return std::nullopt;
  for (const auto& [whole, stack] : std::views::zip(last.collected, stacks)) whole = concatenated(node, stack, 0);
  Block steps = block.close({});
  splice(steps, node.builder());
  return last;
}

// A Loop's scan outputs. One of any rank is collected in its padded form, and its rank after all the others.
class ScanOutputs {
 public:
  Tensors to_collect(const Node& node, std::span<const Value> items) {
    Tensors tensors;
    Tensors ranks;
    any_ranks_.clear();
    for (const Value& item : items) {
      const auto* any = as<AnyRank>(item);
      if (any != nullptr) {
        any_ranks_.emplace(tensors.size(), any->ranks);
        ranks.push_back(scalar_tensor(node, DType::kInt64, any->rank));
      }
      tensors.push_back(single_tensor(node, any != nullptr ? any->padded : item));
    }
    tensors.append_range(ranks);
    return tensors;
  }

  Values from_stacks(const Node& node, const Tensors& stacks) const {
    auto item_ranks = stacks.end() - std::ssize(any_ranks_);
    Values outputs(stacks.begin(), item_ranks);
    for (const auto& [k, ranks] : any_ranks_) outputs[k] = stacked_at_any_rank(node, stacks[k], *item_ranks++, ranks);
    return outputs;
  }

 private:
  std::map<std::size_t, Dims> any_ranks_;  // By position.
};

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
  const auto iterate = [&](const Expr& iteration, const Values& carried, const auto& collect) {
    Values inputs{argument(0, iteration), argument(1, true)};
    inputs.append_range(carried);
    const Values outputs = node.import_graph(body, inputs);
    const auto collected = outputs.begin() + 1 + std::ssize(carried);
    return Iteration{Values(outputs.begin() + 1, collected), collect(node, std::span(collected, outputs.end())),
                     only_counts ? Expr(true) : condition_of(node, outputs.front())};
  };
  if (node.reads_no_data()) {
    if (std::optional<Iteration> results = unrolled(node, most, start, initial, std::bind_back(iterate, tensors_among)))
      return outputs_of(*std::move(results));
  }
  ScanOutputs scan_outputs;
  // Each iteration gets these sequences empty, so it gives just what it appends.
  std::map<std::size_t, Value> growing;
  for (std::size_t k = 0; k < initial.size(); ++k) {
    const bool is_sequence = as<List>(initial[k]) != nullptr || as<PackedSequence>(initial[k]) != nullptr;
    if (is_sequence && only_appends(body, 2 + k, 1 + k))
      growing.emplace(k, std::exchange(initial[k], contained(List{outline_of(node, initial[k]).element, {}})));
  }
  Iteration results = looped(node, most, start, initial, [&](const Expr& iteration, const Values& carried) {
    Iteration next = iterate(iteration, carried, std::bind_front(&ScanOutputs::to_collect, &scan_outputs));
    for (const std::size_t k : growing | std::views::keys)
      next.appended.push_back(std::exchange(next.carried[k], carried[k]));
    return next;
  });
  for (auto appended = results.appended.begin(); const auto& [k, before] : growing)
    results.carried[k] = chained(node, before, *appended++);
  results.carried.append_range(scan_outputs.from_stacks(node, results.collected));
  return results.carried;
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

void add_control_operators(OperatorTable& table) {
  table.add("If", lower_if, Halves::kKept);
  table.add("Loop", lower_loop, Halves::kKept);
  table.add("Scan", lower_scan, Halves::kKept);
}

}  // namespace tilewright::frontend
