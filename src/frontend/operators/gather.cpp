// Operators that read at data-dependent indices.
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

Expr index_from_data(const Expr& element, const Expr& extent) {
  return checked_index(from_front(cast(DType::kInt64, element), extent), extent);
}

// A kernel reads index 0 in place of one that is out of range, so the data must not be empty.
void require_something_to_read(const Node& node, const Tensor& data, int axis, const Tensor& indices) {
  node.require(0 < data.extent(axis) || eq(product(indices.shape), 0), "an index is out of range for axis ", axis,
               " of ", data, ", which is empty");
}

Tensor lower_gather(const Node& node) {
  const Tensor& data = node.input(0);
  const Tensor& indices = node.input(1);
  const int axis = node.axis("axis", data.rank(), 0);
  const Expr& extent = data.extent(axis);
  const int after = axis + indices.rank();
  const auto gathered = [&](const std::function<Expr(const Exprs&)>& index) {
    return node.compute(joined(joined(part(data.shape, 0, axis), indices.shape), part(data.shape, axis + 1)),
                        [&](const Exprs& i) {
                          return data(joined(joined(part(i, 0, axis), {index(part(i, axis, after))}), part(i, after)));
                        });
  };
  if (product(indices.shape).is(1)) {
    // A single index that is known at compile time makes it a view.
    if (const Expr index = integers_of(node, indices)[0]; is_size(index)) {
      node.require(within(from_front(index, extent), extent), "index ", index, " is out of range for axis ", axis,
                   " of ", data);
      return gathered([&](const Exprs&) { return from_front(index, extent); });
    }
  }
  require_something_to_read(node, data, axis, indices);
  return gathered([&](const Exprs& i) { return index_from_data(indices(i), extent); });
}

Tensor lower_gather_elements(const Node& node) {
  const Tensor& data = node.input(0);
  const Tensor& indices = node.input_of_rank(1, data.rank());
  const int axis = node.axis("axis", data.rank(), 0);
  for (int other = 0; other < data.rank(); ++other) {
    if (other != axis)
      node.require(indices.extent(other) <= data.extent(other), "the indices ", indices, " reach beyond ", data);
  }
  require_something_to_read(node, data, axis, indices);
  return node.compute(indices.shape, [&](const Exprs& i) {
    return data(replaced(i, axis, index_from_data(indices(i), data.extent(axis))));
  });
}

Tensor lower_gather_nd(const Node& node) {
  const Tensor& data = node.input(0);
  const Tensor& indices = node.input_of_rank(1, 1, Node::kAnyRank);
  const int listed = indices.rank() - 1;
  const std::int64_t batch_axes = node.integer("batch_dims", 0);
  const std::int64_t length = late_count(node, indices.shape.back(), "the last extent of the indices");
  if (batch_axes < 0 || batch_axes > listed || length > data.rank() - batch_axes) {
    node.fail("the indices ", indices, " with ", batch_axes, " batch axes do not fit ", data);
  }
  const int first = static_cast<int>(batch_axes);
  const int end = first + static_cast<int>(length);
  for (int axis = 0; axis < first; ++axis) {
    node.require(eq(data.extent(axis), indices.extent(axis)), "the batch axes of ", data, " and ", indices, " differ");
  }
  for (int axis = first; axis < end; ++axis) require_something_to_read(node, data, axis, indices);
  return node.compute(joined(part(indices.shape, 0, listed), part(data.shape, end)), [&](const Exprs& i) {
    Exprs at = part(i, 0, first);
    for (int axis = first; axis < end; ++axis) {
      at.push_back(index_from_data(indices(joined(part(i, 0, listed), {axis - first})), data.extent(axis)));
    }
    return data(joined(at, part(i, listed)));
  });
}

Tensor lower_one_hot(const Node& node) {
  const Tensor& indices = node.input(0);
  const Expr depth = size_of(node, cast(DType::kInt64, scalar_of(node, node.input(1))));
  const Tensor& values = node.input(2);
  require_shape(node, values, {2}, "the pair of values");
  const int axis = node.axis("axis", indices.rank() + 1, -1);
  return node.compute(joined(joined(part(indices.shape, 0, axis), {depth}), part(indices.shape, axis)),
                      [&](const Exprs& i) {
                        const Expr index = cast(DType::kInt64, indices(joined(part(i, 0, axis), part(i, axis + 1))));
                        return select(eq(from_front(index, depth), i[axis]), values({1}), values({0}));
                      });
}

Tensor lower_reverse_sequence(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 2, Node::kAnyRank);
  const int batch = node.axis("batch_axis", 2, 1);
  const int time = node.axis("time_axis", 2, 0);
  if (batch == time) node.fail("its batch axis and time axis must differ");
  const Tensor& lengths = node.input(1);
  require_shape(node, lengths, {x.extent(batch)}, "the list of lengths");
  return node.compute(x.shape, [&](const Exprs& i) {
    const Expr length = checked_index(lengths({i[batch]}), x.extent(time) + 1);
    return x(replaced(i, time, select(i[time] < length, length - 1 - i[time], i[time])));
  });
}

Tensor lower_tensor_scatter(const Node& node) {
  const Tensor& cache = node.input_of_rank(0, 2, Node::kAnyRank);
  const Tensor& update = node.input_of_rank(1, cache.rank());
  const int axis = node.axis("axis", cache.rank(), -2);
  if (axis == 0) node.fail("its axis must not be the batch axis");
  const bool is_circular = node.choice("mode", {"linear", "circular"}) == "circular";
  const Expr& room = cache.extent(axis);
  const Expr& length = update.extent(axis);
  require_shape(node, update, replaced(cache.shape, axis, length), "the update");
  node.require(length <= room, "the update ", update, " is longer than the cache ", cache);
  const std::optional<Tensor> starts = node.optional_input(2);
  if (starts) require_shape(node, *starts, {cache.extent(0)}, "the list of write indices");
  if (starts && !is_circular) {
    const Expr sequence = tilewright::axis("r0", cache.extent(0));
    const Tensor fits = node.compute({}, [&](const Exprs&) {
      return reduce(Reducer::kMin, {sequence}, cast(DType::kInt64, within((*starts)({sequence}), room - length + 1)));
    });
    node.require(0 < fits({}), "the cache ", cache, " is too short for the update ", update,
                 ", or a write index is negative");
  }
  return node.compute(cache.shape, [&](const Exprs& i) {
    const Expr start = starts ? (*starts)({i[0]}) : Expr(0);
    const Expr offset = is_circular ? floor_mod(i[axis] - start, room) : i[axis] - start;
    return select(within(offset, length), update(replaced(i, axis, offset)), cache(i));
  });
}

}  // namespace

void add_gather_operators(OperatorTable& table) {
  table.add("Gather", lower_gather, Halves::kMoved);
  table.add("GatherElements", lower_gather_elements, Halves::kMoved);
  table.add("GatherND", lower_gather_nd, Halves::kMoved);
  table.add("OneHot", lower_one_hot, Halves::kKept);
  table.add("ReverseSequence", lower_reverse_sequence, Halves::kMoved);
  table.add("TensorScatter", lower_tensor_scatter, Halves::kMoved);
}

}  // namespace tilewright::frontend
