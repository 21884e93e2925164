#include "frontend/operators/control/boundary.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "frontend/operators/calls.h"
#include "frontend/operators/control/containers.h"
#include "frontend/operators/control/ranks.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// The items are read unchecked. So their counts are summed in float64, which cannot wrap, and a bad extent is a NaN.
void require_items_fit(const Node& node, const Tensor& elements, const Tensor& shapes,
                       const std::optional<Dims>& declared) {
  const Dims fixed = declared.value_or(Dims{});
  const Tensor counts = node.compute({shapes.extent(0)}, [&](const Exprs& i) {
    const Expr k = axis("r0", shapes.extent(1));
    const Expr extent = shapes({i[0], k});
    Expr fits = 0 <= extent;
    if (!declared) fits = fits || (eq(extent, -1) && eq(shapes({i[0], max(k - 1, 0)}), -1));
    for (const auto& [position, required] : std::views::enumerate(fixed)) {
      if (required >= 0) fits = fits && (ne(k, position) || eq(extent, required));
    }
    return reduce(Reducer::kProduct, {k},
                  select(fits, abs(cast(DType::kFloat64, extent)), std::numeric_limits<double>::quiet_NaN()));
  });
  const Tensor total = reduced(node, Reducer::kSum, counts, {true});
  Names extents;
  for (const std::int64_t required : fixed) extents.push_back(required >= 0 ? concat(required) : "?");
  node.require(eq(total({0}), cast(DType::kFloat64, elements.extent(0))), "its items must have ",
               declared ? concat("the shape [", join(extents, ","), "]") : "valid shapes",
               ", and together as many elements as are given");
}

Value sequence_from(const Node& node, const ContainerPort& port, const Tensor& elements, const Tensor& shapes) {
  require_items_fit(node, elements, shapes, port.shape);
  if (port.shape) {
    CommonShape common;
    for (const std::int64_t extent : *port.shape)
      common.push_back(extent >= 0 ? std::optional<Expr>(extent) : std::nullopt);
    return contained(PackedSequence{elements, shapes, common});
  }
  node.require(shapes.extent(1) <= kHighestLateRank, "the rank of its items is not declared, so it can be at most ",
               kHighestLateRank);
  return contained(PackedSequence{elements,
                                  last_columns(node, shapes, kHighestLateRank),
                                  CommonShape(kHighestLateRank),
                                  {std::from_range, std::views::iota(std::int64_t{0}, kHighestLateRank + 1)}});
}

Dims dims_of(const CommonShape& shape) {
  Dims dims;
  for (const std::optional<Expr>& extent : shape) dims.push_back(extent ? extent->as_integer().value_or(-1) : -1);
  return dims;
}

Tensors parts_of_sequence(const Node& node, const Value& value, ContainerPort& port) {
  const Outline outline = outline_of(node, value);
  const PackedSequence sequence = packed(node, value, outline);
  if (!outline.has_any_rank()) {
    port.shape = outline.shape.transform(dims_of);
    return {sequence.elements, sequence.shapes};
  }
  // With no more padding than these items need.
  const Expr item = axis("r0", sequence.shapes.extent(0));
  const Tensor highest =
      node.compute({}, [&](const Exprs&) { return reduce(Reducer::kMax, {item}, rank_of_item(sequence, item)); });
  return {sequence.elements, last_columns(node, sequence.shapes, node.builder().as_size(max(highest({}), 0)))};
}

Tensor with_run_time_rank(const Node& node, const AnyRank& any) {
  const Tensor& x = any.padded;
  return call_at_run_time(node, "drop_padding", {x, scalar_tensor(node, DType::kInt64, any.rank)}, {},
                          {{x.type, x.shape}})[0];
}

Tensors parts_of_content(const Node& node, const Value& value, ContainerPort& port) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    port.shape = dims_of({std::from_range, tensor->shape});
    return {*tensor};
  }
  if (const auto* map = as<Map>(value)) {
    port.kind = ContainerKind::kMap;
    port.keys = Array(map->keys.type, {0});
    return {map->values, map->keys};
  }
  if (const auto* rows = as<MapRows>(value)) {
    port.kind = ContainerKind::kMapRows;
    port.keys = rows->keys;
    return {rows->values};
  }
  if (const auto* any = as<AnyRank>(value))
    return port.is_optional ? parts_of_content(node, single_tensor(node, value), port)
                            : Tensors{with_run_time_rank(node, *any)};
  port.kind = ContainerKind::kSequence;
  return parts_of_sequence(node, value, port);
}

bool is_optional(const DeclaredType& type) {
  return !type.wrappers.empty() && type.wrappers.front() == DeclaredType::Wrapper::kOptional;
}

Value declared_content(const Node& node, const DeclaredType& declared) {
  const DType element = declared.element.value_or(DType::kFloat32);
  if (std::ranges::contains(declared.wrappers, DeclaredType::Wrapper::kSequence)) return contained(List{element, {}});
  return node.builder().constant(Array(element, {}));
}

}  // namespace

Value value_from_parts(const Node& node, const ContainerPort& port, const Tensors& parts) {
  if (port.kind == ContainerKind::kMap) return contained(Map{parts[1], parts[0]});
  if (!port.is_optional) return sequence_from(node, port, parts[0], parts[1]);
  const Tensor& marked = parts.back();
  const Expr& count = marked.extent(0);
  node.require(count <= 1, "an optional has a first extent of 1, or 0 if it is absent");
  const auto element = [&](const Exprs& i) {
    return select(0 < count, marked(joined({0}, i)), zero_of(node, marked.type));
  };
  if (port.kind == ContainerKind::kTensor)
    return contained(Maybe{0 < count, node.compute(part(marked.shape, 1), element)});
  const Tensor shapes = node.compute({count * marked.extent(1), marked.extent(2)}, element);
  return contained(Maybe{0 < count, sequence_from(node, port, parts[0], shapes)});
}

Tensors parts_of_output(const Node& node, const Value& value, const DeclaredType& declared, ContainerPort& port) {
  const auto* maybe = as<Maybe>(value);
  const Expr is_present = maybe != nullptr ? maybe->is_present : Expr(true);
  // A Loop may start from an optional, and is still declared to end with a value.
  port.is_optional = declared.element ? is_optional(declared) : maybe != nullptr;
  if (!port.is_optional) node.require(is_present, "it is not declared as an optional, but is an empty one");
  const Value& content = maybe != nullptr ? maybe->content : value;
  Tensors parts = parts_of_content(
      node, std::holds_alternative<std::monostate>(content) ? declared_content(node, declared) : content, port);
  port.element = parts[0].type;
  if (!port.is_optional) return parts;

  // Whatever can vary is 0 in an absent one, so that two of those are equal.
  const Expr count = node.builder().as_size(select(is_present, 1, 0));
  const Tensor marked = parts.back();
  Shape shape{count};
  for (const Expr& extent : marked.shape) {
    const bool is_fixed =
        port.kind == ContainerKind::kTensor ? extent.as_integer().has_value() : port.shape && shape.size() == 2;
    shape.push_back(is_fixed ? extent : count * extent);
  }
  parts.back() = node.compute(shape, [&](const Exprs& i) { return marked(part(i, 1)); });
  if (parts.size() > 1) parts[0] = sliced(node, parts[0], 0, 0, count * parts[0].extent(0));
  return parts;
}

}  // namespace tilewright::frontend
