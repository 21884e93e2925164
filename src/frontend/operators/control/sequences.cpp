// The operators on sequences and optionals.
#include "frontend/operators/calls.h"
#include "frontend/operators/control/containers.h"
#include "frontend/operators/control/loops.h"
#include "frontend/operators/control/ranks.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

bool is_sequence(const Value& value) { return as<List>(value) != nullptr || as<PackedSequence>(value) != nullptr; }

const Value& sequence_input(const Node& node) {
  const Value& value = node.values().front();
  if (!is_sequence(value)) node.fail("input 0 must be a sequence, not ", outline_of(node, value));
  return value;
}

Expr length_of(const Value& sequence) {
  const auto* list = as<List>(sequence);
  return list != nullptr ? Expr(list->items.size()) : as<PackedSequence>(sequence)->shapes.extent(0);
}

PackedSequence packed(const Node& node, const Value& sequence) {
  return packed(node, sequence, outline_of(node, sequence));
}

// An input that is an index into the sequence, as a size. By default it is the last of `places`.
Expr position_of(const Node& node, int input, const Expr& places) {
  const Expr length = length_of(sequence_input(node));
  const Expr position =
      node.has_input(input) ? from_front(cast(DType::kInt64, scalar_of(node, node.input(input))), length) : places - 1;
  node.require(within(position, places), "the position is out of range for its sequence");
  return node.builder().as_size(position);
}

// Padding counts as 1.
Expr extent_of_item(const PackedSequence& sequence, const Expr& position, std::size_t axis) {
  const Expr listed = sequence.shapes({position, axis});
  return sequence.common[axis].value_or(sequence.ranks.empty() ? listed : abs(listed));
}

Shape item_shape(const Node& node, const PackedSequence& sequence, const Expr& position) {
  Shape shape;
  for (const std::optional<Expr>& extent : sequence.common) {
    shape.push_back(extent ? *extent : node.builder().as_size(extent_of_item(sequence, position, shape.size())));
  }
  return shape;
}

// Where an item starts among the elements.
Expr offset_of(const Node& node, const PackedSequence& sequence, const Expr& position) {
  if (position == sequence.shapes.extent(0)) return sequence.elements.extent(0);
  const Expr earlier = axis("r0", position);
  Expr count = 1;
  for (std::size_t k = 0; k < sequence.common.size(); ++k) {
    count = count * extent_of_item(sequence, earlier, k);
  }
  if (is_size(count) || position.is(0)) return position * count;
  return node.builder().as_size(node.compute({}, [&](const Exprs&) { return sum({earlier}, count); })({}));
}

Value item_at(const Node& node, const Value& value, const Expr& position) {
  if (const auto* list = as<List>(value); list != nullptr && position.as_integer()) {
    return list->items[*position.as_integer()];
  }
  if (length_of(value).is(0)) node.fail("its sequence is empty");
  const PackedSequence sequence = packed(node, value);
  const Shape shape = item_shape(node, sequence, position);
  const Expr offset = offset_of(node, sequence, position);
  Tensor item =
      node.compute(shape, [&](const Exprs& i) { return sequence.elements({offset + flatten_index(i, shape)}); });
  if (sequence.ranks.empty()) return item;
  return contained(
      AnyRank{item, scalar_tensor(node, DType::kInt64, rank_of_item(sequence, position))({}), sequence.ranks});
}

// `x` with `middle` in place of its rows [first, end).
Tensor spliced(const Node& node, const Tensor& x, const Expr& first, const Expr& end, Tensors middle) {
  middle.insert(middle.begin(), sliced(node, x, 0, 0, first));
  middle.push_back(sliced(node, x, 0, end, max(x.extent(0) - end, 0)));
  return concatenated(node, middle, 0);
}

Value inserted(const Node& node, const Value& value, const Expr& position, const Value& item) {
  const auto* list = as<List>(value);
  const DType element = list != nullptr ? list->element : as<PackedSequence>(value)->elements.type;
  Value single = singleton(node, item);
  if (const Outline added = outline_of(node, item); added.element != element)
    node.fail("cannot insert ", added, " into a sequence of ", name_of(element));
  if (list != nullptr && position.as_integer() && std::holds_alternative<Tensor>(item)) {
    List longer = *list;
    longer.items.insert(longer.items.begin() + *position.as_integer(), std::get<Tensor>(item));
    return contained(std::move(longer));
  }
  if (length_of(value).is(0)) return single;
  const Outline both = covering(outline_of(node, value), outline_of(node, single)).value();
  const PackedSequence old = packed(node, value, both);
  const PackedSequence added = packed(node, single, both);
  const Expr offset = offset_of(node, old, position);
  return contained(PackedSequence{spliced(node, old.elements, offset, offset, {added.elements}),
                                  spliced(node, old.shapes, position, position, {added.shapes}), old.common,
                                  old.ranks});
}

Values lower_insert(const Node& node) {
  const Value& sequence = sequence_input(node);
  return {inserted(node, sequence, position_of(node, 2, length_of(sequence) + 1), node.input(1))};
}

Values lower_erase(const Node& node) {
  const Value& value = sequence_input(node);
  const Expr position = position_of(node, 1, length_of(value));
  if (const auto* list = as<List>(value); list != nullptr && position.as_integer()) {
    List shorter = *list;
    shorter.items.erase(shorter.items.begin() + *position.as_integer());
    return {contained(std::move(shorter))};
  }
  const PackedSequence old = packed(node, value);
  const Expr offset = offset_of(node, old, position);
  const Expr end = offset + product(item_shape(node, old, position));
  return {contained(PackedSequence{spliced(node, old.elements, offset, end, {}),
                                   spliced(node, old.shapes, position, position + 1, {}), old.common, old.ranks})};
}

// Splits on the rank of the first item, which the others must have too.
PackedSequence with_one_rank(const Node& node, const PackedSequence& sequence) {
  if (sequence.ranks.empty()) return sequence;
  const Expr& count = sequence.shapes.extent(0);
  const std::int64_t rank = chosen_rank(node, select(0 < count, rank_of_item(sequence, 0), sequence.ranks.front()),
                                        sequence.ranks, "its first item");
  const Expr item = axis("r0", count);
  const Tensor others =
      node.compute({}, [&](const Exprs&) { return sum({item}, select(eq(rank_of_item(sequence, item), rank), 0, 1)); });
  node.require(eq(others({}), 0), "the items of its sequence differ in rank");
  return {sequence.elements,
          last_columns(node, sequence.shapes, rank),
          {sequence.common.end() - rank, sequence.common.end()}};
}

Tensor lower_concat_from_sequence(const Node& node) {
  const Value& value = sequence_input(node);
  const bool is_new = node.flag("new_axis");
  if (length_of(value).is(0)) node.fail("its sequence is empty");
  if (const auto* list = as<List>(value)) {
    Tensors items = list->items;
    const int axis = node.axis("axis", items[0].rank() + (is_new ? 1 : 0));
    for (Tensor& item : items) {
      if (is_new) item = node.apply("Unsqueeze", {item, shape_tensor(node, {axis})});
    }
    return concatenated(node, items, axis);
  }
  const PackedSequence sequence = with_one_rank(node, *as<PackedSequence>(value));
  const int axis = node.axis("axis", static_cast<int>(sequence.common.size()) + (is_new ? 1 : 0));
  CommonShape known = sequence.common;
  if (is_new) known.emplace(known.begin() + axis, 1);
  if (known[axis]) known[axis] = *known[axis] * length_of(value);
  Shape shape;
  for (const std::optional<Expr>& extent : known) shape.push_back(extent ? *extent : node.builder().fresh_size());
  return called(node, "join_sequence", {sequence.elements, sequence.shapes}, {axis, is_new},
                {{sequence.elements.type, shape}})[0];
}

Tensor split_lengths(const Node& node, const Expr& extent) {
  if (node.has_input(1) && node.input_of_rank(1, 0, 1).rank() == 1) {
    return converted(node.builder(), node.input(1), DType::kInt64);
  }
  const Expr chunk = node.has_input(1) ? size_of(node, cast(DType::kInt64, scalar_of(node, node.input(1)))) : Expr(1);
  node.require(0 < chunk, "the length of its pieces must be positive");
  return node.compute({ceil_div(extent, chunk)}, [&](const Exprs& i) { return min(chunk, extent - i[0] * chunk); });
}

Values lower_split_to_sequence(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", x.rank(), 0);
  const bool drops_axis = !node.flag("keepdims", true) && !node.has_input(1);
  const auto item_shape = [&](const Expr& length) {
    return drops_axis ? joined(part(x.shape, 0, axis), part(x.shape, axis + 1)) : replaced(x.shape, axis, length);
  };
  const Tensor lengths = split_lengths(node, x.extent(axis));

  constexpr std::int64_t kLongestUnpacked = 256;
  if (const auto count = lengths.extent(0).as_integer(); count && *count <= kLongestUnpacked) {
    const Shape extents = shape_of(node, integers_of(node, lengths));
    Exprs starts{0};
    for (const Expr& extent : extents) starts.push_back(starts.back() + extent);
    node.require(eq(starts.back(), x.extent(axis)), "cannot split axis ", axis, " of ", x, " into ",
                 bracketed(extents));
    List list{x.type, {}};
    for (const Expr& extent : extents) {
      list.items.push_back(
          reshaped(node, sliced(node, x, axis, starts[list.items.size()], extent), item_shape(extent)));
    }
    return {contained(std::move(list))};
  }

  const Shape unit = item_shape(1);
  CommonShape common(unit.begin(), unit.end());
  if (node.has_input(1)) common[axis].reset();
  const Tensor extents = shape_tensor(node, unit);
  const Tensor shapes = node.compute({lengths.extent(0), unit.size()}, [&](const Exprs& i) {
    return select(Expr(node.has_input(1)) && eq(i[1], axis), lengths({i[0]}), extents({i[1]}));
  });
  const Tensor elements = called(node, "split_sequence", {x, lengths}, {axis}, {{x.type, {product(x.shape)}}})[0];
  return {contained(PackedSequence{elements, shapes, common})};
}

Values lower_sequence_map(const Node& node) {
  const GraphDef& body = node.graph("body");
  const Expr length = length_of(sequence_input(node));
  Values results;
  for (const ValueDef& output : body.outputs) {
    if (!output.type.element) node.fail("its body must declare the element type of '", output.name, "'");
    results.push_back(contained(List{*output.type.element, {}}));
  }
  for (const Value& input : node.values()) {
    if (is_sequence(input)) node.require(eq(length_of(input), length), "its sequences differ in length");
  }
  const auto map_item = [&](const Expr& position, Values sequences) {
    Values items = node.values();
    for (Value& item : items) {
      if (is_sequence(item)) item = item_at(node, item, position);
    }
    for (std::size_t k = 0; const Value& result : node.import_graph(body, items)) {
      sequences[k] = inserted(node, sequences[k], length_of(sequences[k]), result);
      ++k;
    }
    return sequences;
  };
  if (!length.as_integer()) {
    const auto body_of_loop = [&](const Expr& position, const Values&) {
      return Iteration{.appended = map_item(position, results)};
    };
    return looped(node, length, true, {}, body_of_loop).appended;
  }
  for (std::int64_t position = 0; position < length.as_integer(); ++position) results = map_item(position, results);
  return results;
}

// A plain value counts as an optional that is present.
Maybe maybe_of(const Node& node) {
  if (!node.has_input(0)) return {false, {}};
  const auto* maybe = as<Maybe>(node.values().front());
  return maybe != nullptr ? *maybe : Maybe{true, node.values().front()};
}

Values lower_get_element(const Node& node) {
  const Maybe maybe = maybe_of(node);
  node.require(maybe.is_present, "its optional is empty");
  return {maybe.content};
}

}  // namespace

void add_sequence_operators(OperatorTable& table) {
  const auto add = [&](std::string op_type, Lowering lower) {
    table.add(std::move(op_type), std::move(lower), Halves::kKept);
  };
  add("ConcatFromSequence", lower_concat_from_sequence);
  add("SequenceAt", [](const Node& node) {
    const Value& sequence = sequence_input(node);
    return Values{item_at(node, sequence, position_of(node, 1, length_of(sequence)))};
  });
  add("SequenceConstruct", [](const Node& node) { return Values{contained(List{node.input(0).type, node.inputs()})}; });
  add("SequenceEmpty",
      [](const Node& node) { return Values{contained(List{node.element_type("dtype", DType::kFloat32), {}})}; });
  add("SequenceErase", lower_erase);
  add("SequenceInsert", lower_insert);
  add("SequenceLength",
      [](const Node& node) { return scalar_tensor(node, DType::kInt64, length_of(sequence_input(node))); });
  add("SequenceMap", lower_sequence_map);
  add("SplitToSequence", lower_split_to_sequence);

  add("Optional", [](const Node& node) {
    node.ignore("type");
    return Values{contained(maybe_of(node))};
  });
  add("OptionalGetElement", lower_get_element);
  add("OptionalHasElement",
      [](const Node& node) { return scalar_tensor(node, DType::kBool, maybe_of(node).is_present); });
}

}  // namespace tilewright::frontend
