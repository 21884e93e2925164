#include "frontend/operators/control/ranks.h"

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

std::int64_t chosen_rank(const Node& node, const Expr& rank, const Dims& ranks, std::string_view subject) {
  CaseSplit split;
  for (const std::int64_t one : ranks) split.cases.push_back({eq(rank, one), concat(subject, " has rank ", one)});
  return ranks[node.choose(split)];
}

Tensor at_chosen_rank(const Node& node, const AnyRank& tensor, std::string_view name) {
  return without_padding(node, tensor.padded, chosen_rank(node, tensor.rank, tensor.ranks, concat("'", name, "'")));
}

Tensor last_columns(const Node& node, const Tensor& shapes, const Expr& count) {
  if (count == shapes.extent(1)) return shapes;
  return node.compute({shapes.extent(0), count}, [&](const Exprs& i) {
    const Expr column = i[1] + shapes.extent(1) - count;
    return select(column < 0, -1, shapes({i[0], column}));
  });
}

Expr rank_of_item(const PackedSequence& sequence, const Expr& position) {
  Expr rank = 0;
  for (std::size_t k = 0; k < sequence.common.size(); ++k)
    rank = rank + select(sequence.shapes({position, k}) < 0, 0, 1);
  return rank;
}

Value narrowed_to(const Node& node, const AnyRank& tensor, const Dims& ranks, std::string_view subject) {
  for (const std::int64_t rank : tensor.ranks) {
    if (std::ranges::contains(ranks, rank)) continue;
    node.rule_out({eq(tensor.rank, rank), concat(subject, " has rank ", rank)}, {.cause = "that rank is not compiled"});
  }
  const Tensor content = without_padding(node, tensor.padded, std::ranges::max(ranks));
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
  if (any == nullptr) node.fail("its body must give a tensor, not ", outline_of(node, value));
  return std::get<Tensor>(narrowed_to(node, *any, {any->ranks.front()}, "a result that its body collects"));
}

}  // namespace tilewright::frontend
