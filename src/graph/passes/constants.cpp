// The passes that compute with constants.
#include "graph/passes/constants.h"

#include <algorithm>
#include <cmath>

#include "graph/dataflow.h"
#include "graph/passes/formula.h"
#include "graph/passes/passes.h"
#include "ir/analysis.h"
#include "ir/interpreter.h"
#include "support/error.h"

namespace tilewright {
namespace {

bool has_three_digits(double value) {
  const double digits = value / std::pow(10.0, std::floor(std::log10(value)) - 2);
  return std::abs(digits - std::round(digits)) < 3e-7 * digits;
}

// Numbers such as 6, 1e-5 or sqrt(2) belong to a formula, and so to the task. A learned scalar stays an operand, so
// that retraining does not change the task's key.
bool belongs_to_formula(const Expr& scalar) {
  if (!is_float(scalar.type()))
    return scalar.type() == DType::kBool || (is_integer(scalar.type()) && bytes_of(scalar.type()) >= 4);
  const double size = std::abs(scalar->real);
  if (size == 0 || !(size < 1e30)) return true;
  return std::ranges::any_of(std::array{size, 1 / size, size * size, 1 / (size * size)}, has_three_digits);
}

// The zero points that need no arithmetic, whether there is one or one for each channel.
std::optional<Expr> plain_zero_point(const Array& data) {
  constexpr std::int64_t kMostChannels = 1 << 18;
  if ((data.type() != DType::kInt8 && data.type() != DType::kUInt8) || data.size() == 0) return std::nullopt;
  if (data.dims().size() > 1 || data.size() > kMostChannels) return std::nullopt;
  const std::byte first = data.bytes().front();
  const bool is_plain =
      (first & std::byte{0x7f}) == std::byte{0} && std::ranges::count(data.bytes(), first) == data.size();
  return is_plain ? std::optional(element_of(data, 0)) : std::nullopt;
}

// A broadcast is cheaper to inline than to store.
bool is_worth_folding(const Graph& graph, const Step& step, const Stage& stage) {
  // An empty tensor has a constant count even if some of its extents are symbolic.
  if (!collect(stage.shape, Op::kSize).empty() || stage.body->contains(Op::kSize)) return false;
  constexpr std::int64_t kAlwaysFolded = 1 << 16;
  std::int64_t read = 0;
  for (const TensorId input : step.inputs) {
    if (!graph[input].constant) return false;
    read += graph[input].constant->size();
  }
  return evaluate_size(product(stage.shape), {}) <= std::max(kAlwaysFolded, 4 * read);
}

Array evaluate_constant(const Graph& graph, const Stage& stage) {
  return evaluate(stage, [&](int id) { return graph[id].constant.value(); });
}

TensorId add_constant(Graph& graph, const Stage& stage) {
  return graph.add_tensor(
      {.type = stage.type(), .constant = evaluate_constant(graph, stage), .formula = formula_of(graph, stage)});
}

bool is_plain_constant_load(const Graph& graph, const Expr& value) {
  return value.op() == Op::kLoad && graph[value->id()].constant && !value->contains(Op::kSize) &&
         std::ranges::all_of(value->operands, [](const Expr& index) { return index.op() == Op::kAxis || index.is(0); });
}

// A load of a new constant that holds `value`, indexed like the load `like`.
Expr tabulated_like(Graph& graph, const Expr& value, const Expr& like) {
  const Shape shape = graph[like->id()].type.shape;
  const Exprs axes = axes_of(shape);
  Bindings renamed;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (like[i].op() == Op::kAxis) renamed.emplace(like[i]->name, axes[i]);
  }
  const Stage table{shape, substitute(value, renamed)};
  return load(value.type(), add_constant(graph, table), like->operands);
}

// Whether `like` spans its whole tensor, and has an element for each one of `value`.
bool can_hold(const Graph& graph, const Expr& like, const Expr& value) {
  if (!is_plain_constant_load(graph, like) || !is_plain_constant_load(graph, value)) return false;
  Shape spanned;
  for (const Expr& index : like->operands) spanned.push_back(index.is(0) ? 1 : extent_of(index));
  const auto is_covered = [&](const Expr& axis) { return std::ranges::count(like->operands, axis) == 1; };
  return spanned == graph[like->id()].type.shape && std::ranges::all_of(axes_in(value), is_covered) &&
         std::ranges::all_of(axes_in(like), is_covered);
}

std::optional<Expr> with_scale_folded(Graph& graph, const Expr& shifted) {
  if (shifted.op() != Op::kAdd || shifted[0].op() != Op::kMul || shifted.type() != DType::kFloat32) return std::nullopt;
  const Expr& shift = shifted[1];
  const Expr& scale = shifted[0][1];
  const Expr& biased = shifted[0][0];
  const bool has_bias = biased.op() == Op::kAdd;
  const Expr& total = has_bias ? biased[0] : biased;
  if (total.op() != Op::kReduce || !is_contraction(total)) return std::nullopt;
  const Expr& weight = total[0][1];
  if (!can_hold(graph, weight, scale) || !can_hold(graph, shift, scale)) return std::nullopt;
  if (has_bias && !can_hold(graph, shift, biased[1])) return std::nullopt;
  return sum(reduction_axes(total), total[0][0] * tabulated_like(graph, weight * scale, weight)) +
         (has_bias ? tabulated_like(graph, biased[1] * scale + shift, shift) : shift);
}

}  // namespace

Expr with_literals(const Graph& graph, const Expr& body) {
  return rewrite(body, [&](const Expr& part) -> std::optional<Expr> {
    if (!part->contains(Op::kLoad)) return part;
    if (part.op() != Op::kLoad || !graph[part->id()].constant || part.type() == DType::kString) return std::nullopt;
    const Array& data = *graph[part->id()].constant;
    if (const std::optional<Expr> zero_point = plain_zero_point(data); zero_point && !part->contains(Op::kChecked))
      return zero_point;
    const std::int64_t position = flatten_index(part->operands, graph[part->id()].type.shape).as_integer().value_or(-1);
    if (position < 0 || position >= data.size()) return std::nullopt;
    const Expr scalar = element_of(data, position);
    return belongs_to_formula(scalar) ? scalar : part;
  });
}

bool is_constant(const Graph& graph, const Expr& value) {
  return !value->contains(Op::kSize) && !value->contains(Op::kChecked) && !value->contains(Op::kReduce) &&
         std::ranges::all_of(loaded_tensors(value), [&](TensorId id) { return graph[id].constant.has_value(); });
}

Array table_of(const Graph& graph, const Expr& value) {
  return evaluate_constant(graph, stage_over(axes_in(value), value));
}

Expr tabulated(Graph& graph, const Expr& value) {
  const Exprs axes = axes_in(value);
  return load(value.type(), add_constant(graph, stage_over(axes, value)), axes);
}

void fold_constants(Graph& graph) {
  const auto fold_block = [&](this const auto& self, Block& block) -> void {
    for (Step& step : block.steps) {
      std::ranges::for_each(step.blocks, self);
      const auto* compute = std::get_if<Compute>(&step.action);
      if (compute == nullptr) continue;
      TensorInfo& output = graph[step.outputs[0]];
      const Stage stage{output.type.shape, with_literals(graph, compute->body)};
      set_body(step, stage.body);
      if (!is_worth_folding(graph, step, stage)) continue;
      try {
        output.constant = evaluate_constant(graph, stage);
      } catch (const InputError&) {
        continue;  // An index out of range is an error only if this step ever runs.
      }
      output.formula = formula_of(graph, stage);
    }
    std::erase_if(block.steps,
                  [&](const Step& step) { return !step.outputs.empty() && graph[step.outputs[0]].constant; });
  };
  fold_block(graph.main);
}

void fold_scales_into_weights(Graph& graph) {
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      const auto* compute = std::get_if<Compute>(&step.action);
      if (compute == nullptr || !is_contraction(compute->body)) continue;
      const Expr folded = rewrite(compute->body, [&](const Expr& part) { return with_scale_folded(graph, part); });
      // The unscaled sum may have another use.
      if (collect(folded, Op::kReduce).size() == 1) set_body(step, folded);
    }
  });
}

}  // namespace tilewright
