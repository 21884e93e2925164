// The rewrites that rearrange a reduction.
#include <algorithm>

#include "graph/dataflow.h"
#include "graph/rewrites/rewrites.h"
#include "ir/analysis.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Weights of at most 1, so that their sum cannot overflow where the normalised one would not.
bool is_softmax_numerator(const Dataflow& flow, const Expr& value) {
  const std::optional<std::size_t> step = value.op() == Op::kLoad ? flow.producer(value->id()) : std::nullopt;
  if (!step) return false;
  const Expr body = flow.stage(*step).body;
  if (body.op() != Op::kMath || body->function() != MathFunction::kExp || body[0].op() != Op::kSub) return false;
  const std::optional<std::size_t> peak = body[0][1].op() == Op::kLoad ? flow.producer(body[0][1]->id()) : std::nullopt;
  if (!peak) return false;
  const auto is_maximum = [](const Expr& part) { return part.op() == Op::kReduce && part->reducer() == Reducer::kMax; };
  const Expr shift = flow.stage(*peak).body;
  return is_maximum(shift) || (shift.op() == Op::kMax && std::ranges::any_of(shift->operands, is_maximum));
}

void defer_normalisation(Dataflow& flow, std::size_t step, const IsWanted& is_wanted) {
  const Expr body = flow.stage(step).body;
  const Expr reduction = reduction_in(body).value();
  const Expr& weight = reduction[0][0];
  const std::optional<std::size_t> softmax = weight.op() == Op::kLoad ? flow.producer(weight->id()) : std::nullopt;
  if (!softmax || flow.escapes(*softmax) || flow.readers(*softmax).size() != 1) return;
  const Expr scaled = flow.stage(*softmax).at(weight->operands);
  if (scaled.op() != Op::kMul || scaled[1].op() != Op::kLoad || !is_softmax_numerator(flow, scaled[0])) return;
  const Exprs axes = reduction_axes(reduction);
  Expr has_terms = true;
  for (const Expr& axis : axes) {
    if (depends_on(scaled[1], axis)) return;
    has_terms = has_terms && 0 < extent_of(axis);
  }
  if (!is_wanted(flow.output(step))) return;
  const Expr deferred = sum(axes, scaled[0] * reduction[0][1]) * select(has_terms, scaled[1], 0);
  flow.absorb(step, *softmax, replace(body, reduction, deferred));
}

// The stage of partial results, one for each step of the outermost axis, if there is enough work to share.
std::optional<Stage> partial_results(const Expr& reduction) {
  constexpr std::int64_t kWorthSharing = 1 << 15;
  constexpr std::int64_t kParts = 16;
  Exprs axes = reduction_axes(reduction);
  const Expr length = product(extents_of(axes));
  if (length->bounds.max < kWorthSharing) return std::nullopt;
  if (axes.size() > 1) {
    // An open axis may be a batch of one, so the next joins it if that leaves long rows.
    constexpr std::int64_t kLongRow = 128;
    const bool takes_two = axes.size() > 2 && extent_of(axes[0]).op() != Op::kConstant &&
                           nominal_count(extents_of({axes.begin() + 2, axes.end()})) >= kLongRow;
    const auto rest = axes.begin() + (takes_two ? 2 : 1);
    return stage_over({axes.begin(), rest}, reduce(reduction->reducer(), {rest, axes.end()}, reduction[0]));
  }
  if (!floor_mod(length, kParts).is(0)) return std::nullopt;
  const Expr part = axis("part", kParts);
  const Expr within = axis(axes[0]->name, floor_div(length, kParts));
  const Expr term = substitute(reduction[0], {{within->name, part * extent_of(within) + within}});
  return stage_over({part}, reduce(reduction->reducer(), {within}, term));
}

}  // namespace

void defer_normalisations(Graph& graph, const IsWanted& is_wanted) {
  for_each_block(graph.main, [&](Block& block) {
    Dataflow flow(graph, block);
    for (std::size_t step = 0; step < flow.size(); ++step) {
      if (flow.is_stage(step) && is_contraction(flow.stage(step).body)) defer_normalisation(flow, step, is_wanted);
    }
  });
}

void split_reductions(Graph& graph, const IsWanted& is_wanted) {
  for_each_block(graph.main, [&](Block& block) {
    std::vector<Step> steps;
    for (Step& step : block.steps) {
      const auto* compute = std::get_if<Compute>(&step.action);
      const bool is_one_number = compute != nullptr && product(graph[step.outputs[0]].type.shape).is(1);
      const std::optional<Expr> reduction = is_one_number ? reduction_in(compute->body) : std::nullopt;
      if (const std::optional<Stage> partial = reduction.and_then(partial_results);
          partial && is_wanted(step.outputs[0])) {
        const TensorId id = graph.add_tensor({.type = partial->type()});
        set_body(steps.emplace_back(Step{.outputs = {id}, .origins = step.origins}), partial->body);
        Exprs parts;
        for (const Expr& extent : partial->shape) parts.push_back(axis(concat("r", parts.size()), extent));
        const Expr total = reduce((*reduction)->reducer(), parts, load(reduction->type(), id, parts));
        set_body(step, replace(compute->body, *reduction, total));
      }
      steps.push_back(std::move(step));
    }
    block.steps = std::move(steps);
  });
}

}  // namespace tilewright
