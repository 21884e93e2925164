#include "frontend/operators/containers.h"

#include <utility>

#include "frontend/operators/calls.h"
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

}  // namespace

Outline outline_of(const Node& node, const Value& value) {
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
  if (!a.shape) both.shape = b.shape;
  if (!a.shape || !b.shape) return both;
  if (a.shape->size() != b.shape->size()) return std::nullopt;
  for (std::size_t axis = 0; axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis] != (*b.shape)[axis]) (*both.shape)[axis].reset();
  }
  return both;
}

std::ostream& operator<<(std::ostream& out, const Outline& outline) {
  if (outline.kind == Kind::kNothing) return out << "nothing";
  out << (outline.is_optional ? "optional " : "") << (outline.kind == Kind::kSequence ? "sequence of " : "");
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
  const std::optional<Outline> both = covering(a, b);
  if (!both) node.fail("cannot append a ", b, " to a ", a, " at run time: the ranks differ");
  if (!a.shape || !b.shape) return a.shape ? first : second;
  const PackedSequence front = packed(node, first, *both);
  const PackedSequence back = packed(node, second, *both);
  return contained(PackedSequence{concatenated(node, {front.elements, back.elements}, 0),
                                  concatenated(node, {front.shapes, back.shapes}, 0), front.common});
}

Tensors taken_apart(const Node& node, const Value& value, const Outline& outline) {
  const auto* maybe = as<Maybe>(value);
  Tensors parts;
  if (outline.kind == Kind::kNothing) return parts;
  if (outline.is_optional)
    parts.push_back(scalar_tensor(node, DType::kBool, maybe != nullptr ? maybe->is_present : true));
  Value content = maybe != nullptr ? maybe->content : value;
  if (std::holds_alternative<std::monostate>(content)) content = stand_in(node, outline);
  if (outline.kind == Kind::kTensor) {
    parts.push_back(std::get<Tensor>(content));
  } else if (outline.shape) {
    const PackedSequence sequence = packed(node, content, outline);
    parts.append_range(Tensors{sequence.elements, sequence.shapes});
  }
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
  } else if (outline.shape) {
    types.push_back({outline.element, {builder.fresh_size()}});
    types.push_back({DType::kInt64, {builder.fresh_size(), outline.shape->size()}});
  }
  return types;
}

Value put_together(const Outline& outline, std::span<const Tensor>& parts) {
  const auto next = [&] { return std::exchange(parts, parts.subspan(1)).front(); };
  if (outline.kind == Kind::kNothing) return outline.is_optional ? contained(Maybe{false, {}}) : Value{};
  const Expr is_present = outline.is_optional ? next()({}) : Expr(true);
  const Value content = outline.kind == Kind::kTensor ? Value(next())
                        : outline.shape               ? contained(PackedSequence{next(), next(), *outline.shape})
                                                      : contained(List{outline.element, {}});
  return outline.is_optional ? contained(Maybe{is_present, content}) : content;
}

}  // namespace tilewright::frontend
