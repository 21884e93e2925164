#include "frontend/operators/containers.h"

#include <algorithm>
#include <utility>

#include "frontend/operators/calls.h"
#include "frontend/operators/ranks.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

using Kind = Outline::Kind;

Outline outline_of(const Tensor& tensor, Kind kind) {
  return {.kind = kind, .element = tensor.type, .shape = CommonShape(tensor.shape.begin(), tensor.shape.end())};
}

// Dummy content for an empty optional.
Value stand_in(const Node& node, const Outline& outline) {
  if (outline.kind == Kind::kSequence) return contained(List{outline.element, {}});
  Shape shape;
  for (const std::optional<Expr>& extent : outline.shape.value()) shape.push_back(extent.value_or(0));
  Expr zero = zero_of(node, outline.element);
  return node.compute(shape, [&](const Exprs&) { return zero; });
}

Dims ranks_of(const Outline& outline) {
  return outline.has_any_rank() ? outline.ranks : Dims{std::ssize(outline.shape.value())};
}

Tensors parts_of_tensor(const Node& node, const Value& value, const Outline& outline) {
  if (!outline.has_any_rank()) return {std::get<Tensor>(value)};
  const auto* any = as<AnyRank>(value);
  const auto& tensor = std::get<Tensor>(any != nullptr ? any->content : value);
  return {padded(node, tensor, std::ssize(outline.shape.value())),
          scalar_tensor(node, DType::kInt64, any != nullptr ? any->rank : tensor.rank())};
}

Tensors parts_of_sequence(const Node& node, const Value& value, const Outline& outline) {
  if (!outline.shape) return {};
  const auto* any = as<AnyRank>(value);
  const PackedSequence sequence =
      packed(node, any != nullptr ? any->content : value, outline.has_any_rank() ? outline_of(node, value) : outline);
  return {sequence.elements, sequence.shapes};
}

Tensors taken_apart(const Node& node, const Value& value, const Outline& outline) {
  const auto* maybe = as<Maybe>(value);
  Tensors parts;
  if (outline.kind == Kind::kNothing) return parts;
  if (outline.is_optional)
    parts.push_back(scalar_tensor(node, DType::kBool, maybe != nullptr ? maybe->is_present : true));
  Value content = maybe != nullptr ? maybe->content : value;
  if (std::holds_alternative<std::monostate>(content)) content = stand_in(node, outline);
  parts.append_range((outline.kind == Kind::kTensor ? parts_of_tensor : parts_of_sequence)(node, content, outline));
  return parts;
}

std::vector<TensorType> part_types(GraphBuilder& builder, const Outline& outline) {
  std::vector<TensorType> types;
  if (outline.kind == Kind::kNothing) return types;
  if (outline.is_optional) types.push_back({DType::kBool, {}});
  if (outline.kind == Kind::kTensor) {
    types.push_back({outline.element, {}});
    for (const auto& extent : outline.shape.value())
      types.back().shape.push_back(extent ? *extent : builder.fresh_size());
    if (outline.has_any_rank()) types.push_back({DType::kInt64, {}});
  } else if (outline.shape) {
    types.push_back({outline.element, {builder.fresh_size()}});
    types.push_back(
        {DType::kInt64, {builder.fresh_size(), outline.has_any_rank() ? builder.fresh_size() : outline.shape->size()}});
  }
  return types;
}

Value put_together(const Outline& outline, std::span<const Tensor>& parts) {
  const auto next = [&] { return std::exchange(parts, parts.subspan(1)).front(); };
  if (outline.kind == Kind::kNothing) return outline.is_optional ? contained(Maybe{false, {}}) : Value{};
  const Expr is_present = outline.is_optional ? next()({}) : Expr(true);
  Value content = outline.kind == Kind::kTensor ? Value(next())
                  : outline.shape               ? contained(PackedSequence{next(), next(), *outline.shape})
                                                : contained(List{outline.element, {}});
  if (outline.has_any_rank()) {
    const auto* sequence = as<PackedSequence>(content);
    content = contained(AnyRank{content, sequence != nullptr ? sequence->shapes.extent(1) : next()({}), outline.ranks});
  }
  return outline.is_optional ? contained(Maybe{is_present, content}) : content;
}

}  // namespace

bool has_outline(const Value& value) {
  if (const auto* maybe = as<Maybe>(value)) return has_outline(maybe->content);
  if (const auto* list = as<List>(value))
    return std::ranges::all_of(list->items, [&](const Tensor& item) { return item.rank() == list->items[0].rank(); });
  return as<Map>(value) == nullptr && as<MapRows>(value) == nullptr;
}

Outline outline_of(const Node& node, const Value& value) {
  if (as<Map>(value) != nullptr || as<MapRows>(value) != nullptr) node.fail("it cannot take or pass on a map");
  if (const auto* any = as<AnyRank>(value)) {
    Outline outline = outline_of(node, any->content);
    outline.ranks = any->ranks;
    return outline;
  }
  if (const auto* tensor = std::get_if<Tensor>(&value)) return outline_of(*tensor, Kind::kTensor);
  if (const auto* maybe = as<Maybe>(value)) {
    Outline outline = outline_of(node, maybe->content);
    outline.is_optional = true;
    return outline;
  }
  if (const auto* sequence = as<PackedSequence>(value)) {
    return {.kind = Kind::kSequence, .element = sequence->elements.type, .shape = sequence->common};
  }
  const auto* list = as<List>(value);
  if (list == nullptr) return {};
  Outline outline{.kind = Kind::kSequence, .element = list->element};
  for (const Tensor& item : list->items) {
    const std::optional<Outline> wider = covering(outline, outline_of(item, Kind::kSequence));
    if (!wider) {
      node.fail("its sequence holds ", list->items[0], " and ", item,
                ", but one that is indexed by data or that passes through If or Loop must have items of one rank");
    }
    outline = *wider;
  }
  return outline;
}

std::optional<Outline> covering(const Outline& a, const Outline& b) {
  Outline both = a.kind == Kind::kNothing ? b : a;
  both.is_optional = a.is_optional || b.is_optional;
  if (a.kind == Kind::kNothing || b.kind == Kind::kNothing) return both;
  if (a.kind != b.kind || a.element != b.element) return std::nullopt;
  if (!a.shape) std::tie(both.shape, both.ranks) = std::tie(b.shape, b.ranks);
  if (!a.shape || !b.shape) return both;
  if (a.shape->size() != b.shape->size() || a.ranks != b.ranks) return std::nullopt;
  for (std::size_t axis = 0; axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis] != (*b.shape)[axis]) (*both.shape)[axis].reset();
  }
  return both;
}

std::optional<Outline> covering_any_rank(Outline a, Outline b) {
  if (!a.shape || !b.shape || ranks_of(a) == ranks_of(b)) return covering(a, b);
  Dims ranks = ranks_of(a);
  for (const std::int64_t rank : ranks_of(b)) {
    if (!std::ranges::contains(ranks, rank)) ranks.push_back(rank);
  }
  for (Outline* outline : {&a, &b}) {
    CommonShape& shape = outline->shape.value();
    outline->ranks = ranks;
    if (outline->kind == Kind::kSequence) {
      shape.clear();
    } else {
      shape.insert_range(shape.begin(), Shape(std::ranges::max(ranks) - shape.size(), 1));
    }
  }
  return covering(a, b);
}

std::ostream& operator<<(std::ostream& out, const Outline& outline) {
  if (outline.kind == Kind::kNothing) return out << "nothing";
  out << (outline.is_optional ? "optional " : "") << (outline.kind == Kind::kSequence ? "sequence of " : "");
  if (outline.has_any_rank()) return out << name_of(outline.element) << " of rank " << join(outline.ranks, " or ");
  Names extents;
  for (const auto& extent : outline.shape.value_or(CommonShape{})) extents.push_back(extent ? concat(*extent) : "?");
  return out << name_of(outline.element) << (outline.shape ? concat("[", join(extents, ","), "]") : "");
}

PackedSequence packed(const Node& node, const Value& sequence, const Outline& outline) {
  GraphBuilder& builder = node.builder();
  const CommonShape common = outline.shape.value_or(CommonShape{});
  if (const auto* already = as<PackedSequence>(sequence)) return {already->elements, already->shapes, common};
  const Tensors& items = as<List>(sequence)->items;
  Tensors elements{builder.constant(Array(outline.element, {0}))};
  Exprs extents;
  for (const Tensor& item : items) {
    elements.push_back(reshaped(node, item, {product(item.shape)}));
    extents.append_range(item.shape);
  }
  return {concatenated(node, elements, 0),
          builder.from_elements(DType::kInt64, {std::ssize(items), std::ssize(common)}, extents), common};
}

Value chained(const Node& node, const Value& first, const Value& second) {
  const Outline a = outline_of(node, first);
  const Outline b = outline_of(node, second);
  if (a.element == b.element && (!a.shape || !b.shape)) return a.shape ? first : second;
  const std::optional<Outline> both = covering(a, b);
  if (!both) node.fail("cannot append a ", b, " to a ", a, " at run time: the ranks differ");
  const PackedSequence front = packed(node, first, *both);
  const PackedSequence back = packed(node, second, *both);
  return contained(PackedSequence{concatenated(node, {front.elements, back.elements}, 0),
                                  concatenated(node, {front.shapes, back.shapes}, 0), front.common});
}

Tensors all_taken_apart(const Node& node, const Values& values, const Outlines& outlines) {
  Tensors parts;
  for (std::size_t k = 0; k < values.size(); ++k) parts.append_range(taken_apart(node, values[k], outlines[k]));
  return parts;
}

std::vector<TensorType> all_part_types(GraphBuilder& builder, const Outlines& outlines) {
  std::vector<TensorType> types;
  for (const Outline& outline : outlines) types.append_range(part_types(builder, outline));
  return types;
}

Values all_put_together(const Outlines& outlines, std::span<const Tensor> parts) {
  Values values;
  for (const Outline& outline : outlines) values.push_back(put_together(outline, parts));
  return values;
}

bool is_known(const GraphBuilder& builder, const Value& value) {
  const auto is_known = [&](const Tensor& tensor) { return builder.is_known(tensor.id); };
  if (const auto* tensor = std::get_if<Tensor>(&value)) return is_known(*tensor);
  const auto* list = as<List>(value);
  return list != nullptr ? std::ranges::all_of(list->items, is_known) : std::holds_alternative<std::monostate>(value);
}

}  // namespace tilewright::frontend
