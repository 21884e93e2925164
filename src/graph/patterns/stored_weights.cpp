#include "graph/patterns/stored_weights.h"

#include <algorithm>

#include "ir/analysis.h"
#include "ir/rewrite.h"

namespace tilewright {
namespace {

constexpr Interval kBytes{0, 255};

bool is_within(const Interval& inner, const Interval& outer) {
  return outer.min <= inner.min && inner.max <= outer.max;
}

// The values of an integer that is made of bytes.
std::optional<Interval> range_of(const Expr& value) {
  if (const auto constant = value.as_integer()) return Interval{*constant, *constant};
  const bool has_constant_operand = value->operands.size() == 2 && value[1].as_integer();
  if (value.op() == Op::kAnd && has_constant_operand && value[1]->integer >= 0) return Interval{0, value[1]->integer};
  if (value.op() == Op::kSelect) {
    const std::optional<Interval> a = range_of(value[1]);
    const std::optional<Interval> b = range_of(value[2]);
    return a && b ? std::optional(Interval{std::min(a->min, b->min), std::max(a->max, b->max)}) : std::nullopt;
  }
  if (value.type() == DType::kUInt8) return kBytes;
  if (value.type() == DType::kInt8) return Interval{-128, 127};
  if (value.type() != DType::kInt32) return std::nullopt;
  if (value.op() == Op::kCast) return range_of(value[0]);
  if ((value.op() != Op::kAdd && value.op() != Op::kSub) || !has_constant_operand) return std::nullopt;
  const std::int64_t shift = value.op() == Op::kAdd ? value[1]->integer : -value[1]->integer;
  return range_of(value[0]).transform([&](const Interval& x) { return Interval{x.min + shift, x.max + shift}; });
}

bool is_widened_integer(const Expr& value) { return value.op() == Op::kCast && is_integer(value[0].type()); }

Expr narrowest(const Expr& real) { return real.op() == Op::kCast && is_half(real[0].type()) ? real[0] : real; }

// The zero point, once `lowest` has been taken off every code.
Expr zero_above(std::int64_t lowest, const Expr& zero) {
  if (const auto constant = zero.as_real()) return static_cast<float>(*constant - static_cast<double>(lowest));
  Expr integer = is_widened_integer(zero) ? zero[0] : zero;
  if (!is_integer(integer.type())) return lowest == 0 ? narrowest(zero) : zero - lowest;
  if (integer.type() == DType::kUInt8 && lowest == 0) return integer;
  const Expr shifted = cast(DType::kInt32, integer) - lowest;
  const std::optional<Interval> range = range_of(shifted);
  return cast(range && is_within(*range, kBytes) ? DType::kUInt8 : DType::kFloat32, shifted);
}

std::optional<StoredWeights> with_codes(const Expr& code, const Expr& zero) {
  const std::optional<Interval> range = range_of(code);
  if (!range || range->max - range->min > kBytes.max) return std::nullopt;
  const std::int64_t span = range->max - range->min;
  return StoredWeights{.number = cast(DType::kInt32, code) - range->min,
                       .bits = span < 4 ? 2 : (span < 16 ? 4 : 8),
                       .zero = zero_above(range->min, zero)};
}

std::optional<StoredWeights> unscaled_codes_in(const Expr& value) {
  if (value.op() == Op::kSub && is_widened_integer(value[0])) return with_codes(value[0][0], value[1]);
  if (is_widened_integer(value))
    return value[0].op() == Op::kSub ? with_codes(value[0][0], value[0][1]) : with_codes(value[0], 0);
  if (value.op() != Op::kLoad || value->operands.size() != 1 || !is_widened_integer(value[0])) return std::nullopt;
  std::optional<StoredWeights> weights = with_codes(value[0][0], 0);
  if (!weights || weights->bits != 4 || weights->zero.as_real() != 0) return std::nullopt;
  weights->codebook = value->id();
  return weights;
}

// The number of steps for which the parts stay the same.
std::optional<std::int64_t> block_of(const Exprs& parts, const Expr& step) {
  std::int64_t block = extent_of(step)->integer;
  for (const Expr& division : collect(parts, Op::kFloorDiv)) {
    if (division[1].as_integer() > 0 && depends_on(division[0], step)) block = std::min(block, division[1]->integer);
  }
  const Expr inner = axis("within", block);
  const Bindings split{{step->name, axis("block", ceil_div(extent_of(step), block)) * block + inner}};
  const auto varies = [&](const Expr& part) { return depends_on(substitute(part, split), inner); };
  return std::ranges::any_of(parts, varies) ? std::nullopt : std::optional(block);
}

bool moves_floats(const Expr& value) {
  if (value.op() == Op::kSelect) return moves_floats(value[1]) && moves_floats(value[2]);
  return value.op() == Op::kLoad || (value.op() == Op::kCast && is_float(value[0].type()) && moves_floats(value[0]));
}

// A formula of weights, with its checked index replaced by an axis.
struct Chosen {
  Expr value;
  Expr axis = 0;
  Expr choice = 0;
};

std::optional<Chosen> chosen_weights(const Expr& value, const IsWeight& is_weight) {
  Chosen chosen{value};
  if (const Exprs choices = collect(value, Op::kChecked); !choices.empty()) {
    chosen.choice = choices[0];
    chosen.axis = axis("chosen", chosen.choice[1]);
    chosen.value = replace(value, chosen.choice, chosen.axis);
  }
  const Exprs loads = collect(chosen.value, Op::kLoad);
  const bool is_known = !chosen.value->contains(Op::kSize) && !chosen.value->contains(Op::kChecked) &&
                        std::ranges::all_of(loads, [&](const Expr& load) { return is_weight(load->id()); });
  return is_known && !loads.empty() ? std::optional(chosen) : std::nullopt;
}

IsWeight packed_inputs_of(const Task& task) {
  return [&task](int id) { return id < std::ssize(task.inputs) && is_packed(task.inputs[id].keeping); };
}

}  // namespace

Expr StoredWeights::value() const {
  const auto real = [](const Expr& part) { return cast(DType::kFloat32, part); };
  if (bits == 0) return real(number);
  return (codebook ? load(DType::kFloat32, *codebook, {cast(DType::kInt64, number)}) : real(number) - real(zero)) *
         real(scale);
}

bool StoredWeights::has_format_of(const StoredWeights& other) const {
  const bool has_like_zeros = zero.op() == Op::kConstant || other.zero.op() == Op::kConstant
                                  ? zero == other.zero
                                  : zero.type() == other.zero.type();
  return number.type() == other.number.type() && bits == other.bits && codebook == other.codebook && has_like_zeros &&
         scale.type() == other.scale.type() && block == other.block;
}

StoredWeights StoredWeights::with_parts(const std::function<Expr(const Expr&)>& change) const {
  return {change(number), bits, codebook, change(zero), change(scale), block};
}

std::optional<StoredWeights> stored_weights_in(const Expr& value, const Expr& step) {
  constexpr std::int64_t kShortestBlock = 8;
  if (value.type() != DType::kFloat32) return std::nullopt;
  const bool is_scaled = value.op() == Op::kMul;
  std::optional<StoredWeights> weights = unscaled_codes_in(is_scaled ? value[0] : value);
  if (!weights) {
    if (!moves_floats(value)) return std::nullopt;
    return StoredWeights{.number = narrowest(value), .block = extent_of(step)->integer};
  }
  if (is_scaled) weights->scale = narrowest(value[1]);
  weights->block = block_of({weights->zero, weights->scale}, step).value_or(0);
  return weights->block >= kShortestBlock ? weights : std::nullopt;
}

Expr PackedProduct::rebuilt() const {
  return sum({step}, rows * (has_experts() ? replace(weights.value(), matrix, choice) : weights.value()));
}

std::optional<PackedProduct> packed_product_in(const Expr& body, const IsWeight& is_weight) {
  if (!is_contraction(body)) return std::nullopt;
  const Expr reduction = reduction_in(body).value();
  const Exprs steps = reduction_axes(reduction);
  if (steps.size() != 1 || !extent_of(steps[0]).as_integer()) return std::nullopt;
  for (const std::size_t side : {1, 0}) {
    const std::optional<Chosen> chosen = chosen_weights(reduction[0][side], is_weight);
    if (!chosen) continue;
    Exprs columns = axes_in(chosen->value);
    std::erase_if(columns, [&](const Expr& axis) { return axis == steps[0] || axis == chosen->axis; });
    const Expr& rows = reduction[0][1 - side];
    if (columns.size() != 1 || depends_on(rows, columns[0])) continue;
    if (depends_on(chosen->choice, columns[0]) || depends_on(chosen->choice, steps[0])) continue;
    if (const std::optional<StoredWeights> weights = stored_weights_in(chosen->value, steps[0]))
      return PackedProduct{reduction, steps[0], columns[0], rows, *weights, chosen->axis, chosen->choice};
  }
  return std::nullopt;
}

std::optional<PackedProduct> packed_product_in(const Expr& body, const Graph& graph) {
  return packed_product_in(body, [&](int id) { return is_packed(graph[id].keeping); });
}

std::optional<PackedProduct> packed_product_in(const Task& task) {
  return packed_product_in(task.stages.back().body, packed_inputs_of(task));
}

Expr PackedLookup::rebuilt(DType type) const { return cast(type, replace(weights.value(), column, choice)); }

std::optional<PackedLookup> packed_lookup_in(const Stage& stage, const IsWeight& is_weight) {
  const Expr& body = stage.body;
  if (!is_float(body.type()) || !body->contains(Op::kChecked) || body->contains(Op::kReduce)) return std::nullopt;
  if (stage.shape.empty() || stage.shape.back().as_integer().value_or(0) <= 1) return std::nullopt;
  const Expr step = axes_of(stage.shape).back();
  const bool is_rounded = is_half(body.type()) && body.op() == Op::kCast;
  const std::optional<Chosen> chosen = chosen_weights(cast(DType::kFloat32, is_rounded ? body[0] : body), is_weight);
  if (!chosen || depends_on(chosen->choice, step) ||
      !std::ranges::is_permutation(axes_in(chosen->value), Exprs{chosen->axis, step}))
    return std::nullopt;
  return stored_weights_in(chosen->value, step).transform([&](const StoredWeights& weights) {
    return PackedLookup{step, chosen->axis, chosen->choice, weights};
  });
}

std::optional<PackedLookup> packed_lookup_in(const Task& task) {
  return task.stages.size() == 1 ? packed_lookup_in(task.stages[0], packed_inputs_of(task)) : std::nullopt;
}

}  // namespace tilewright
