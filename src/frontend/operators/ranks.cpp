#include "frontend/operators/ranks.h"

#include <algorithm>

#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Tensor without_padding(const Node& node, const Tensor& x, std::int64_t rank) {
  const int padding = x.rank() - static_cast<int>(rank);
  if (padding == 0) return x;
  return node.compute(part(x.shape, padding), [&](const Exprs& i) { return x(joined(Exprs(padding, 0), i)); });
}

}  // namespace

Tensor padded(const Node& node, const Tensor& x, std::int64_t rank) {
  return reshaped(node, x, joined(Shape(rank - x.rank(), 1), x.shape));
}

Value at_chosen_rank(const Node& node, const AnyRank& value, std::string_view name) {
  const auto* sequence = as<PackedSequence>(value.content);
  CaseSplit split{.any_case_serves = sequence != nullptr ? eq(sequence->shapes.extent(0), 0) : Expr(false)};
  for (const std::int64_t rank : value.ranks) {
    split.cases.push_back(
        {eq(value.rank, rank), concat("'", name, sequence != nullptr ? "' has items of rank " : "' has rank ", rank)});
  }
  const std::int64_t rank = value.ranks[node.choose(split)];
  if (sequence == nullptr) return without_padding(node, std::get<Tensor>(value.content), rank);
  const Tensor shapes = node.compute({sequence->shapes.extent(0), rank}, sequence->shapes);
  return contained(PackedSequence{sequence->elements, shapes, CommonShape(rank)});
}

Value narrowed_to(const Node& node, const AnyRank& tensor, const Dims& ranks, std::string_view reason) {
  for (const std::int64_t rank : tensor.ranks) {
    if (std::ranges::contains(ranks, rank)) continue;
    node.rule_out(eq(tensor.rank, rank), say("rank ", rank, " was not compiled for ", reason));
  }
  const Tensor content = without_padding(node, std::get<Tensor>(tensor.content), std::ranges::max(ranks));
  return ranks.size() == 1 ? Value(content) : contained(AnyRank{content, tensor.rank, ranks});
}

Value stacked_at_any_rank(const Node& node, const Tensor& stack, const Tensor& item_ranks, Dims ranks) {
  const Expr& count = stack.extent(0);
  const Expr item_rank = node.builder().as_size(select(0 < count, item_ranks({0}), ranks.front()));
  // The axis of the iterations moves behind the padding.
  const Expr padding = stack.rank() - 1 - max(item_rank, std::ranges::min(ranks));
  Shape shape;
  for (int axis = 0; axis < stack.rank(); ++axis)
    shape.push_back(select(axis < padding, 1, select(eq(padding, axis), count, stack.extent(axis))));
  for (std::int64_t& rank : ranks) ++rank;
  return contained(AnyRank{reshaped(node, stack, shape), item_rank + 1, std::move(ranks)});
}

Tensor single_tensor(const Node& node, const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  const auto* any = as<AnyRank>(value);
  if (any == nullptr || !std::holds_alternative<Tensor>(any->content))
    node.fail("its body must give a tensor, not ", outline_of(node, value));
  return std::get<Tensor>(narrowed_to(node, *any, {any->ranks.front()}, "a result that its body collects"));
}

}  // namespace tilewright::frontend
