// Attention often adds its mask between two reshapes that undo each other, as from [batch * heads] and back.
#include <ranges>

#include "graph/dataflow.h"
#include "graph/rewrites/rewrites.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

using Chain = std::vector<std::size_t>;

// The stages to inline into `view`, starting with the producer of `id`, for it to read a product element by element.
std::optional<Chain> chain_to_product(Dataflow& flow, const Stage& view, TensorId id, int most_stages) {
  const std::optional<std::size_t> step = flow.producer(id);
  if (!step || flow.escapes(*step) || flow.readers(*step).size() != 1) return std::nullopt;
  const Stage producer = flow.stage(*step);
  if (producer.body->contains(Op::kReduce)) {
    const Exprs in_place{load(producer.body.type(), id, axes_of(view.shape))};
    const bool is_undone =
        is_contraction(producer.body) && producer.shape == view.shape && loads_of(view.body, id) == in_place;
    return is_undone ? std::optional(Chain{}) : std::nullopt;
  }
  if (most_stages == 0) return std::nullopt;
  const Stage deeper{view.shape, inlined(view.body, id, producer)};
  for (const TensorId input : flow.inputs(*step)) {
    if (std::optional<Chain> chain = chain_to_product(flow, deeper, input, most_stages - 1)) {
      chain->insert(chain->begin(), *step);
      return chain;
    }
  }
  return std::nullopt;
}

}  // namespace

void cancel_reshapes(Graph& graph, const IsWanted& is_wanted) {
  constexpr int kLongestChain = 4;
  for_each_block(graph.main, [&](Block& block) {
    Dataflow flow(graph, block);
    for (std::size_t step = 0; step < flow.size(); ++step) {
      if (!flow.is_stage(step)) continue;
      const Stage view = flow.stage(step);
      const auto divides_axis = [](const Expr& index) {
        return index.op() == Op::kFloorDiv && index[0].op() == Op::kAxis;
      };
      if (view.body.op() != Op::kLoad || std::ranges::none_of(view.body->operands, divides_axis)) continue;
      const std::optional<Chain> chain = chain_to_product(flow, view, view.body->id(), kLongestChain);
      if (!chain || !is_wanted(flow.output(step))) continue;
      for (const std::size_t member : *chain) {
        flow.absorb(step, member, inlined(flow.stage(step).body, flow.output(member), flow.stage(member)));
        flow.retire(member);
      }
    }
  });
}

}  // namespace tilewright
