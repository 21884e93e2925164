#include "frontend/operators/control/containers.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "frontend/operators/calls.h"
#include "frontend/operators/control/ranks.h"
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
  const Tensor& tensor = any != nullptr ? any->padded : std::get<Tensor>(value);
  return {padded(node, tensor, std::ssize(outline.shape.value())),
          scalar_tensor(node, DType::kInt64, any != nullptr ? any->rank : tensor.rank())};
}

Tensors parts_of_sequence(const Node& node, const Value& value, const Outline& outline) {
  if (!outline.shape) return {};
  const PackedSequence sequence = packed(node, value, outline);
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
    types.push_back({DType::kInt64, {builder.fresh_size(), outline.shape->size()}});
  }
  return types;
}

Value put_together(const Outline& outline, std::span<const Tensor>& parts) {
  const auto next = [&] { return std::exchange(parts, parts.subspan(1)).front(); };
  if (outline.kind == Kind::kNothing) return outline.is_optional ? contained(Maybe{false, {}}) : Value{};
  const Expr is_present = outline.is_optional ? next()({}) : Expr(true);
  Value content = contained(List{outline.element, {}});
  if (outline.kind == Kind::kTensor) {
    content = outline.has_any_rank() ? contained(AnyRank{next(), next()({}), outline.ranks}) : Value(next());
  } else if (outline.shape) {
    content = contained(PackedSequence{next(), next(), *outline.shape, outline.ranks});
  }
  return outline.is_optional ? contained(Maybe{is_present, content}) : content;
}

}  // namespace

bool has_outline(const Value& value) {
  if (const auto* maybe = as<Maybe>(value)) return has_outline(maybe->content);
  return as<Map>(value) == nullptr && as<MapRows>(value) == nullptr;
}

Outline outline_of(const Node& node, const Value& value) {
  if (as<Map>(value) != nullptr || as<MapRows>(value) != nullptr) node.fail("it cannot take or pass on a map");
  if (const auto* any = as<AnyRank>(value)) {
    Outline outline = outline_of(any->padded, Kind::kTensor);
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
    return {.kind = Kind::kSequence,
            .element = sequence->elements.type,
            .shape = sequence->common,
            .ranks = sequence->ranks};
  }
  const auto* list = as<List>(value);
  if (list == nullptr) return {};
  Outline outline{.kind = Kind::kSequence, .element = list->element};
  for (const Tensor& item : list->items) {
    const std::optional<Outline> wider = covering(outline, outline_of(item, Kind::kSequence));
    if (!wider) node.fail("its sequence holds ", list->items[0], " and ", item, ", whose types differ");
    outline = *wider;
  }
  return outline;
}

std::optional<Outline> covering(Outline a, Outline b) {
  a.is_optional = b.is_optional = a.is_optional || b.is_optional;
  if (a.kind == Kind::kNothing || b.kind == Kind::kNothing) return a.kind == Kind::kNothing ? b : a;
  if (a.kind != b.kind || a.element != b.element) return std::nullopt;
  if (!a.shape || !b.shape) return a.shape ? a : b;
  Dims ranks = ranks_of(a);
  for (const std::int64_t rank : ranks_of(b)) {
    if (!std::ranges::contains(ranks, rank)) ranks.push_back(rank);
  }
  for (CommonShape* shape : {&*a.shape, &*b.shape})
    shape->insert_range(shape->begin(), Shape(std::ranges::max(ranks) - shape->size(), 1));
  for (const auto& [extent, other] : std::views::zip(*a.shape, *b.shape)) {
    if (extent != other) extent.reset();
  }
  if (ranks.size() > 1) a.ranks = std::move(ranks);
  return a;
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
  if (const auto* already = as<PackedSequence>(sequence))
    return {already->elements, last_columns(node, already->shapes, std::ssize(common)), common, outline.ranks};
  const Tensors& items = as<List>(sequence)->items;
  Tensors elements{builder.constant(Array(outline.element, {0}))};
  Exprs extents;
  for (const Tensor& item : items) {
    elements.push_back(reshaped(node, item, {product(item.shape)}));
    extents.append_range(joined(Shape(common.size() - item.shape.size(), -1), item.shape));
  }
  return {concatenated(node, elements, 0),
          builder.from_elements(DType::kInt64, {std::ssize(items), std::ssize(common)}, extents), common,
          outline.ranks};
}

Value singleton(const Node& node, const Value& item) {
  if (const auto* tensor = std::get_if<Tensor>(&item)) return contained(List{tensor->type, {*tensor}});
  const auto* any = as<AnyRank>(item);
  if (any == nullptr) node.fail("a sequence holds tensors, and not ", outline_of(node, item));
  const Tensor& x = any->padded;
  Exprs row;
  for (const Expr& extent : x.shape) row.push_back(select(any->rank < x.rank() - std::ssize(row), -1, extent));
  return contained(PackedSequence{reshaped(node, x, {product(x.shape)}),
                                  node.builder().from_elements(DType::kInt64, {1, x.rank()}, row),
                                  {std::from_range, x.shape},
                                  any->ranks});
}

Value chained(const Node& node, const Value& first, const Value& second) {
  const Outline a = outline_of(node, first);
  const Outline b = outline_of(node, second);
  const std::optional<Outline> both = covering(a, b);
  if (!both) node.fail("cannot append a ", b, " to a ", a);
  if (!a.shape || !b.shape) return a.shape ? first : second;
  const PackedSequence front = packed(node, first, *both);
  const PackedSequence back = packed(node, second, *both);
  return contained(PackedSequence{concatenated(node, {front.elements, back.elements}, 0),
                                  concatenated(node, {front.shapes, back.shapes}, 0), front.common, front.ranks});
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
