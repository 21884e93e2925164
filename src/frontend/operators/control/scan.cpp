#include <span>

#include "frontend/operators/control/loops.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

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

void add_scan_operator(OperatorTable& table) { table.add("Scan", lower_scan, Halves::kKept); }

}  // namespace tilewright::frontend
