#include "frontend/onnx/unit_extent.h"

#include <algorithm>
#include <ranges>

namespace tilewright::frontend {

bool UnitExtent::can_stand_in(const Block& block, const Block& model) {
  const auto granted = number_tensors(model);
  const auto needed = number_tensors(block);
  if (!granted || !needed) return false;
  const auto is_granted = [&](const Expr& condition) { return condition.is(1) || granted->contains(condition); };
  const auto is_same = [&](TensorId a, TensorId b) {
    return number_of(a) == number_of(b) &&
           std::ranges::equal(graph_[a].type.shape, graph_[b].type.shape,
                              [&](const Expr& x, const Expr& y) { return are_equal(x, y); });
  };
  return std::ranges::all_of(*needed, is_granted) && std::ranges::equal(block.results, model.results, is_same);
}

Expr UnitExtent::at_one(const Expr& expr) const { return replace(expr, extent_, 1); }

std::optional<std::unordered_set<Expr>> UnitExtent::number_tensors(const Block& block) {
  std::unordered_set<Expr> conditions;
  for (const Step& step : block.steps) {
    if (const auto* require = std::get_if<Require>(&step.action)) {
      conditions.insert(at_one(require->condition));
      continue;
    }
    const auto* compute = std::get_if<Compute>(&step.action);
    if (compute == nullptr) return std::nullopt;
    const TensorId id = step.outputs[0];
    const auto [shape, body] = without_unit_axes(Stage{graph_[id].type.shape, compute->body});

    const bool is_copy = body.op() == Op::kLoad && body->operands == axes_of(shape) &&
                         without_unit_axes(Stage{graph_[body->id()].type.shape, 0}).shape == shape;
    const auto [first, last] = by_body_.equal_range(body);
    const auto known = std::find_if(first, last, [&](const auto& entry) { return entry.second.first == shape; });
    if (is_copy || known != last) {
      numbers_[id] = is_copy ? body->id() : known->second.second;
    } else {
      by_body_.emplace(body, std::pair(shape, id));
    }
  }
  return conditions;
}

Stage UnitExtent::without_unit_axes(const Stage& stage) const {
  Shape shape;
  Exprs indices;
  for (const Expr& given : stage.shape) {
    const Expr extent = at_one(given);
    indices.push_back(extent.is(1) ? Expr(0) : axis(axis_name(shape.size()), extent));
    if (!extent.is(1)) shape.push_back(extent);
  }
  return {shape, without_unit_axes(at_one(stage.at(indices)))};
}

Expr UnitExtent::without_unit_axes(const Expr& value) const {
  return rewrite(value, [&](const Expr& part) -> std::optional<Expr> {
    if (!part->contains(Op::kLoad)) return part;
    if (part.op() != Op::kLoad) return std::nullopt;
    Exprs indices;
    for (const auto& [index, extent] : std::views::zip(part->operands, graph_[part->id()].type.shape)) {
      if (!at_one(extent).is(1)) indices.push_back(without_unit_axes(index));
    }
    return load(part.type(), number_of(part->id()), std::move(indices));
  });
}

TensorId UnitExtent::number_of(TensorId id) const {
  const auto found = numbers_.find(id);
  return found == numbers_.end() ? id : found->second;
}

}  // namespace tilewright::frontend
