// Two open extents that broadcast give select(a == 1, b, a). Attention's scores and its mask do, and the next product
// then requires that extent to be the number of keys. Taking that for granted lets the stages of attention line up.
#include <algorithm>

#include "graph/dataflow.h"
#include "graph/passes/passes.h"

namespace tilewright {
namespace {

// The requirement itself stays. It holds only the inputs' sizes, so a run checks it first.
void assume(const Step& requirement, const Expr& broadcast, const Expr& extent, Graph& graph) {
  const auto settled = [&](const Expr& value) { return replace(value, broadcast, extent); };
  for (TensorInfo& tensor : graph.tensors)
    std::ranges::transform(tensor.type.shape, tensor.type.shape.begin(), settled);
  for_each_block(graph.main, [&](Block& block) {
    for (Step& step : block.steps) {
      if (const auto* compute = std::get_if<Compute>(&step.action)) set_body(step, settled(compute->body));
      if (auto* require = std::get_if<Require>(&step.action); require != nullptr && &step != &requirement)
        require->condition = settled(require->condition);
    }
  });
}

}  // namespace

void settle_broadcasts(Graph& graph) {
  Exprs known;
  for (const TensorId input : graph.main.parameters) known.append_range(graph[input].type.shape);
  const auto is_known = [&](const Expr& size) { return std::ranges::contains(known, size); };
  for (const Step& step : graph.main.steps) {
    const auto* require = std::get_if<Require>(&step.action);
    if (require == nullptr || require->condition.op() != Op::kEq) continue;
    const Expr equality = require->condition;
    if (!std::ranges::all_of(collect(equality, Op::kSize), is_known)) continue;
    for (const std::size_t side : {0, 1}) {
      if (equality[side].op() == Op::kSelect && !equality[1 - side]->contains(Op::kSelect))
        assume(step, equality[side], equality[1 - side], graph);
    }
  }
}

}  // namespace tilewright
