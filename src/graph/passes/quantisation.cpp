// The passes that keep quantised data in eight bits. A quantised model says "dequantise, compute in float, quantise";
// what it means is a sum of products of bytes, with the scales and zero points applied once to each total.
#include <algorithm>
#include <unordered_map>

#include "graph/dataflow.h"
#include "graph/passes/constants.h"
#include "graph/passes/passes.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

constexpr std::int64_t kHalfRange = 128;
// A longer sum of products of centred bytes could overflow 32 bits, where the float sum would not.
constexpr std::int64_t kLongestExactSum = 1 << 15;

Expr widened(const Expr& value) { return cast(DType::kInt32, value); }

// The value select(inside, (stored - zero_point) * scale, padding), where `stored` is a load of a byte.
struct Quantised {
  Expr stored;
  Expr zero_point = Expr::integer(DType::kInt32, 0);
  Expr scale = 1.0F;
  Expr inside = true;

  Expr centred() const { return widened(stored) - zero_point; }
  // The byte, with padding that the zero point cancels.
  Expr padded() const { return widened(select(inside, stored, cast(stored.type(), zero_point))); }
};

// The importer keeps the signed bytes that it computes as unsigned ones, 128 higher.
std::optional<Quantised> byte_in(const Expr& value) {
  if (value.type() != DType::kInt8 && value.type() != DType::kUInt8) return std::nullopt;
  if (value.op() == Op::kLoad) {
    return std::ranges::all_of(value->operands, is_regular_index) ? std::optional(Quantised{value}) : std::nullopt;
  }
  const Exprs loads = collect(value, Op::kLoad);
  if (loads.empty() || loads[0].type() != DType::kUInt8) return std::nullopt;
  if (value != cast(DType::kInt8, widened(loads[0]) - kHalfRange) || !byte_in(loads[0])) return std::nullopt;
  return Quantised{loads[0], Expr::integer(DType::kInt32, kHalfRange)};
}

std::optional<Quantised> centred_in(const Expr& value) {
  if (value.type() != DType::kInt32) return std::nullopt;
  if (value.op() == Op::kCast) return byte_in(value[0]);
  if (value.op() != Op::kSub || value[0].op() != Op::kCast) return std::nullopt;
  std::optional<Quantised> found = byte_in(value[0][0]);
  if (found) found->zero_point = found->zero_point + value[1];
  return found;
}

std::optional<Quantised> quantised_in(const Expr& value, const Expr& padding = 0) {
  std::optional<Quantised> found;
  if (value.op() == Op::kSelect && value[2] == cast(value.type(), padding) && !value[0]->contains(Op::kLoad)) {
    found = quantised_in(value[1], padding);
    if (found) found->inside = value[0] && found->inside;
  } else if (value.type() != DType::kFloat32) {
    found = centred_in(value);
  } else if (value.op() == Op::kCast) {
    found = centred_in(value[0]);
  } else if (value.op() == Op::kMul && value[0].op() == Op::kCast) {
    found = centred_in(value[0][0]);
    if (found) found->scale = value[1];
  }
  return found;
}

bool is_positive(const Graph& graph, const Expr& value) {
  if (!is_constant(graph, value)) return false;
  const Array positive = table_of(graph, 0 < value);
  return std::ranges::all_of(positive.bytes(), [](std::byte element) { return element != std::byte{0}; });
}

class IntegerRewriter {
 public:
  explicit IntegerRewriter(Graph& graph) : graph_(graph) {}

  std::vector<Step> rewritten(std::vector<Step> steps) && {
    for (Step& step : steps) {
      if (std::holds_alternative<Compute>(step.action)) rewrite_stage(step);
      steps_.push_back(std::move(step));
    }
    return std::move(steps_);
  }

 private:
  void rewrite_stage(Step& step) {
    const auto is_byte_or_widening = [&](TensorId id) {
      return bytes_of(graph_[id].type.element) == 1 || widenings_.contains(id);
    };
    if (std::ranges::none_of(step.inputs, is_byte_or_widening)) return;
    origins_ = step.origins;
    const Expr body = with_literals(graph_, std::get<Compute>(step.action).body);
    Expr whole = body;
    Expr of_activations = body;
    for (const TensorId input : step.inputs) {
      const auto found = widenings_.find(input);
      if (found == widenings_.end()) continue;
      whole = inlined(whole, input, found->second);
      // Weights that end up in float arithmetic are better dequantised once, at build time.
      if (!is_constant(graph_, found->second.body)) of_activations = inlined(of_activations, input, found->second);
    }

    if (const std::optional<Expr> reduction = reduction_in(whole)) {
      const std::optional<Expr> in_bytes = is_contraction(whole) ? product_sum(*reduction) : maximum(*reduction);
      set_body(step, in_bytes ? replace(whole, *reduction, *in_bytes) : of_activations);
    } else if (const std::optional<Expr> widening = widening_in(whole)) {
      set_body(step, *widening);
      // Blocks with scales of their own never become a sum of bytes.
      const std::optional<Quantised> own = quantised_in(body);
      if (own && own->scale->contains(Op::kFloorDiv)) return;
      widenings_.emplace(step.outputs[0], Stage{graph_[step.outputs[0]].type.shape, *widening});
    } else {
      set_body(step, of_activations);
    }
  }

  // A dequantisation or a view of one, in its simplest form. It costs less to repeat than to store.
  static std::optional<Expr> widening_in(const Expr& body) {
    if (body.op() == Op::kCast && byte_in(body)) return body;
    return quantised_in(body).transform([&](const Quantised& x) {
      const Expr value = is_float(body.type()) ? cast(body.type(), x.centred()) * x.scale : x.centred();
      return select(x.inside, value, 0);
    });
  }

  static std::optional<Quantised> operand_of(const Expr& reduction, const Expr& value, const Expr& padding = 0) {
    const std::optional<Quantised> x = quantised_in(value, padding);
    const auto varies = [&](const Expr& axis) { return depends_on(x->zero_point, axis) || depends_on(x->scale, axis); };
    return x && std::ranges::none_of(reduction_axes(reduction), varies) ? x : std::nullopt;
  }

  // sum((x - a)(w - b)) = sum(x w) - a sum(w) - b sum(x - a), with x unsigned and w signed, as instructions want them.
  std::optional<Expr> product_sum(const Expr& reduction) {
    std::optional<Quantised> first = operand_of(reduction, reduction[0][0]);
    std::optional<Quantised> second = operand_of(reduction, reduction[0][1]);
    const Exprs axes = reduction_axes(reduction);
    const Expr length = product(extents_of(axes));
    if (!first || !second || (is_float(reduction.type()) && length->bounds.max > kLongestExactSum)) return std::nullopt;
    if (is_constant(graph_, first->stored) && !is_constant(graph_, second->stored)) std::swap(first, second);

    const Quantised x = stored_as(DType::kUInt8, *first);
    const Quantised w = stored_as(DType::kInt8, *second);
    Expr total = sum(axes, x.padded() * w.padded());
    if (!x.zero_point.is(0)) total = total - x.zero_point * new_stage(sum(axes, w.padded()));
    if (!w.zero_point.is(0)) total = total - w.zero_point * new_stage(sum(axes, x.padded() - x.zero_point));
    return is_float(reduction.type()) ? cast(reduction.type(), total) * (x.scale * w.scale) : total;
  }

  std::optional<Expr> maximum(const Expr& reduction) const {
    if (reduction->reducer() != Reducer::kMax || reduction.type() != DType::kFloat32) return std::nullopt;
    const std::optional<Quantised> x =
        operand_of(reduction, reduction[0], identity_of(Reducer::kMax, reduction.type()));
    const Exprs axes = reduction_axes(reduction);
    const auto may_be_empty = [](const Expr& axis) { return extent_of(axis)->bounds.min == 0; };
    if (!x || !is_positive(graph_, x->scale) || std::ranges::any_of(axes, may_be_empty)) return std::nullopt;
    const Expr byte = select(x->inside, x->stored, identity_of(Reducer::kMax, x->stored.type()));
    return cast(reduction.type(), widened(reduce(Reducer::kMax, axes, byte)) - x->zero_point) * x->scale;
  }

  Quantised stored_as(DType type, Quantised x) {
    if (x.stored.type() == type) return x;
    const std::int64_t shift = is_signed(type) ? -kHalfRange : kHalfRange;
    const Shape shape = graph_[x.stored->id()].type.shape;
    const Expr element = load(x.stored.type(), x.stored->id(), axes_of(shape));
    x.stored = load(type, add_stage({shape, cast(type, widened(element) + shift)}), x.stored->operands);
    x.zero_point = x.zero_point + shift;
    return x;
  }

  // A load of a new stage that holds a sum for each point of the axes that it does not reduce.
  Expr new_stage(const Expr& total) {
    Exprs free = axes_in(total);
    std::erase_if(free, [&](const Expr& axis) { return std::ranges::contains(reduction_axes(total), axis); });
    std::ranges::sort(free, {}, [](const Expr& axis) { return axis->name; });
    return load(total.type(), add_stage(stage_over(free, total)), free);
  }

  TensorId add_stage(const Stage& stage) {
    const TensorId id = graph_.add_tensor({.type = stage.type()});
    steps_.push_back({.outputs = {id}, .origins = origins_});
    set_body(steps_.back(), stage.body);
    return id;
  }

  Graph& graph_;
  std::vector<Step> steps_;
  std::vector<Origin> origins_;  // Of the stage being rewritten.
  std::unordered_map<TensorId, Stage> widenings_;
};

// `value / divisor` with the division moved into the constants, if `value` is a scaled integer sum, perhaps shifted
// and clamped.
std::optional<Expr> divided(const Graph& graph, const Expr& value, const Expr& divisor) {
  if (value.op() == Op::kCast && value->contains(Op::kReduce) && !is_float(value[0].type()))
    return value * (1 / divisor);
  if (value->operands.size() != 2 || !is_constant(graph, value[1])) return std::nullopt;
  if (value.op() == Op::kMul) return value[0] * (value[1] / divisor);
  if (value.op() != Op::kAdd && value.op() != Op::kMin && value.op() != Op::kMax) return std::nullopt;
  return divided(graph, value[0], divisor).transform([&](const Expr& rest) {
    return binary(value.op(), rest, value[1].as_real() == 0 ? value[1] : value[1] / divisor);
  });
}

}  // namespace

void keep_integers(Graph& graph) {
  for_each_block(graph.main,
                 [&](Block& block) { block.steps = IntegerRewriter(graph).rewritten(std::move(block.steps)); });
}

void fold_requantisation(Graph& graph) {
  const auto without_division = [&](this const auto& self, const Expr& body) -> Expr {
    return rewrite(body, [&](const Expr& part) -> std::optional<Expr> {
      if (part.op() == Op::kReduce || !part->contains(Op::kReduce)) return part;
      if (part.op() != Op::kDiv || part.type() != DType::kFloat32 || !is_positive(graph, part[1])) return std::nullopt;
      return divided(graph, self(part[0]), part[1]);
    });
  };
  // A clamp names each bound twice, and is one instruction only while both are the same load.
  std::unordered_map<Expr, Expr> tables;
  const auto as_table = [&](const Expr& part) -> std::optional<Expr> {
    if (part.op() == Op::kReduce || part.op() == Op::kLoad || !part->contains(Op::kLoad)) return part;
    // The piece of a concatenation has no value outside its own range.
    if (part.op() == Op::kSelect && !part[0]->contains(Op::kLoad)) return part;
    if (axes_in(part).size() > 1 || !is_constant(graph, part)) return std::nullopt;
    if (!tables.contains(part)) tables.emplace(part, tabulated(graph, part));
    return tables.at(part);
  };
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      const auto* compute = std::get_if<Compute>(&step.action);
      if (compute == nullptr || !is_contraction(compute->body)) continue;
      if (reduction_in(compute->body).value().type() != DType::kInt32) continue;
      tables.clear();
      set_body(step, rewrite(without_division(compute->body), as_table));
    }
  });
}

}  // namespace tilewright
