#include "graph/passes/passes.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graph/dataflow.h"
#include "graph/passes/exactness.h"

namespace tilewright {
namespace {

constexpr std::array kSimplifyingPasses{
    keep_integers,  // Before the weights are dequantised for good.
    fold_constants, merge_equal_stages,
    fuse_epilogues,  // Before inlining, so that an activation joins its producer rather than its reader.
    inline_stages,  fold_scales_into_weights, fold_requantisation, defer_normalisations, split_reductions,
    fuse_prologues,  // Last, because it judges an operand by its cost with everything inlined.
};

// Checks and sizes are needed for their effect. Anything else is needed for its outputs.
void remove_dead_steps(Block& block, std::vector<bool>& live) {
  for (const TensorId result : block.results) live[result] = true;
  std::vector<Step> kept;
  for (Step& step : block.steps | std::views::reverse) {
    const bool may_bind_sizes =
        !std::holds_alternative<Compute>(step.action) && !std::holds_alternative<RunTask>(step.action);
    if (!may_bind_sizes && !live[step.outputs[0]]) continue;
    for (Block& nested : step.blocks) remove_dead_steps(nested, live);
    for (const TensorId input : step.inputs) live[input] = true;
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  block.steps = std::move(kept);
}

}  // namespace

void remove_dead_steps(Graph& graph) {
  std::vector<bool> live(graph.tensors.size());
  remove_dead_steps(graph.main, live);
  for (std::size_t id = 0; id < live.size(); ++id) {
    if (!live[id]) graph.tensors[id].constant.reset();
  }
}

void merge_equal_stages(Graph& graph) {
  for_each_block(graph.main, [&](Block& block) {
    std::unordered_map<Expr, TensorId> first_with_body;
    std::unordered_map<TensorId, TensorId> earlier;
    const auto redirect = [&](this const auto& self, const Expr& expr) -> Expr {
      return rewrite(expr, [&](const Expr& part) -> std::optional<Expr> {
        if (!part->contains(Op::kLoad)) return part;
        if (part.op() != Op::kLoad || !earlier.contains(part->id())) return std::nullopt;
        Exprs indices;
        std::ranges::transform(part->operands, std::back_inserter(indices), self);
        return load(part.type(), earlier[part->id()], std::move(indices));
      });
    };
    for (Step& step : block.steps) {
      const auto* compute = std::get_if<Compute>(&step.action);
      if (compute == nullptr) continue;
      const Expr body = redirect(compute->body);
      set_body(step, body);
      const TensorId first = first_with_body.emplace(body, step.outputs[0]).first->second;
      if (first != step.outputs[0] && graph[first].type == graph[step.outputs[0]].type)
        earlier[step.outputs[0]] = first;
    }
  });
}

Graph optimise(Graph graph, const PassOptions& options) {
  verify(graph);
  if (options.simplify_and_fuse) {
    remove_dead_steps(graph);
    for (const auto pass : kSimplifyingPasses) {
      pass(graph);
      remove_dead_steps(graph);
      verify(graph);
    }
  }
  graph.is_exact = options.exact;
  const std::vector<bool> may_mix = sums_that_may_mix(graph);
  extract_tasks(graph, options.simplify_and_fuse);
  mark_tasks_that_may_mix(graph, may_mix);
  verify(graph);
  return graph;
}

}  // namespace tilewright
