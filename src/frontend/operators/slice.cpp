// Operators that cut, join and pad.
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

struct Run {
  Expr first;
  Expr step;
  Expr length;
};

// A slice's stride is clamped to this, which selects the same elements and cannot overflow.
constexpr std::int64_t kLongestStep = std::int64_t{1} << 48;

// Exporters write "to the end" as the largest integer of either width, and some do so when going backwards too.
Expr means_the_end(const Expr& end) {
  if (is_size(end) && !end.as_integer()) return false;
  return eq(end, Interval{}.max) || eq(end, std::numeric_limits<std::int32_t>::max());
}

Run slice_of_axis(const Node& node, const Expr& extent, const Expr& start, const Expr& end, const Expr& given_step) {
  node.require(ne(given_step, 0), "its steps must not be zero");
  const Expr step = clamp(given_step, -kLongestStep, kLongestStep);
  const Expr forwards = step > 0;
  // A start beyond the end needs no clamping when going forwards, since nothing is read.
  const Expr from = max(from_front(start, extent), 0);
  const Expr first = select(forwards, from, min(from, extent - 1));
  const Expr to = select(!forwards && means_the_end(end), -1, from_front(end, extent));
  const Expr distance = select(forwards, min(max(to, 0), extent) - first, first - max(min(to, extent), -1));
  const Expr length = node.builder().as_size(max(ceil_div(distance, abs(step)), 0));
  if (length.is(0)) return {0, 1, 0};
  return {is_size(first) ? first : node.builder().as_size(max(first, 0)), signed_size_of(node, step), length};
}

// Its lists have one length, which any of them may tell. Nothing if they are attributes.
std::optional<std::int64_t> count_of_sliced_axes(const Node& node) {
  if (!node.has_input(1)) return std::nullopt;
  for (int input = 1; input < node.input_count(); ++input) {
    if (!node.has_input(input)) continue;
    if (const auto length = product(node.input(input).shape).as_integer()) return length;
  }
  return late_count(node, product(node.input(1).shape), "the number of axes to slice", node.input(0).rank());
}

// Slice(x, i, i + 1) has at most one element wherever it starts. As a list of starts or axes, it then has few cases.
Run with_bounded_length(Run run, const Expr& start, const Expr& end) {
  const std::optional<std::int64_t> distance = (end - start).as_integer();
  if (run.step.is(1) && distance > 0 && !start.as_integer()) run.length = min(run.length, *distance);
  return run;
}

Tensor lower_slice(const Node& node) {
  const Tensor& x = node.input(0);
  const std::optional<std::int64_t> count = count_of_sliced_axes(node);
  const Exprs given_starts = integers_of(node, "starts", 1, count);
  const Exprs given_ends = integers_of(node, "ends", 2, count);
  const Exprs given_steps = node.has_input(4) ? integers_of(node, node.input(4), count) : Exprs(given_starts.size(), 1);
  if (given_ends.size() != given_starts.size() || given_steps.size() != given_starts.size()) {
    node.fail("it has ", given_starts.size(), " starts, ", given_ends.size(), " ends and ", given_steps.size(),
              " steps");
  }
  const Exprs axes = integers_of(node, "axes", 3, count);
  const Exprs starts = spread_over_axes(node, axes, given_starts, Exprs(x.shape.size(), 0));
  const Exprs ends = spread_over_axes(node, axes, given_ends, Exprs(x.shape.size(), Interval{}.max));
  const Exprs steps = spread_over_axes(node, axes, given_steps, Exprs(x.shape.size(), 1));

  std::vector<Run> runs;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reaches_end = ends[axis] == x.extent(axis) || ends[axis].is(Interval{}.max) ||
                             (ends[axis].is(std::numeric_limits<std::int32_t>::max()) && !x.extent(axis).as_integer());
    const bool is_whole = starts[axis].is(0) && steps[axis].is(1) && reaches_end;
    runs.push_back(is_whole ? Run{0, 1, x.extent(axis)}
                            : slice_of_axis(node, x.extent(axis), starts[axis], ends[axis], steps[axis]));
    if (is_integer(x.type) && x.rank() == 1) runs.back() = with_bounded_length(runs.back(), starts[axis], ends[axis]);
    shape.push_back(runs.back().length);
  }
  return node.compute(shape, [&](Exprs i) {
    for (std::size_t axis = 0; axis < i.size(); ++axis) i[axis] = runs[axis].first + i[axis] * runs[axis].step;
    return x(i);
  });
}

Shape split_lengths(const Node& node, const Expr& extent) {
  const int count = node.output_count();
  if (node.integer("num_outputs", count) != count)
    node.fail("the attribute 'num_outputs' differs from its ", count, " outputs");
  Shape lengths = shape_of(node, integers_of(node, "split", 1, count));
  if (!lengths.empty()) return lengths;
  lengths.assign(count, node.opset() < 18 ? floor_div(extent, count) : ceil_div(extent, count));
  if (node.opset() >= 18) lengths.back() = size_of(node, extent - lengths.front() * (count - 1));
  return lengths;
}

Values lower_split(const Node& node) {
  const Tensor& x = node.input(0);
  const int axis = node.axis("axis", x.rank(), 0);
  const Shape lengths = split_lengths(node, x.extent(axis));
  if (std::ssize(lengths) != node.output_count())
    node.fail("it has ", lengths.size(), " lengths for ", node.output_count(), " outputs");
  Exprs starts{0};
  for (const Expr& length : lengths) starts.push_back(starts.back() + length);
  node.require(eq(starts.back(), x.extent(axis)), "cannot split axis ", axis, " of ", x, " into ", bracketed(lengths));
  Tensors parts;
  for (const Expr& length : lengths) parts.push_back(sliced(node, x, axis, starts[parts.size()], length));
  return parts;
}

struct Margins {
  Expr before;
  Expr after;
};

std::vector<Margins> margins_of(const Node& node, int rank) {
  const Exprs axes = node.has_input(3) ? integers_of(node, node.input(3)) : Exprs{};
  const int count = node.has_input(3) ? static_cast<int>(axes.size()) : rank;
  const Exprs pads = integers_of(node, "pads", 1, 2 * count);
  if (static_cast<int>(pads.size()) != 2 * count) node.fail("it has ", pads.size(), " pads for ", count, " axes");
  const Exprs befores = spread_over_axes(node, axes, part(pads, 0, count), Exprs(rank, 0));
  const Exprs afters = spread_over_axes(node, axes, part(pads, count), Exprs(rank, 0));
  std::vector<Margins> margins;
  margins.reserve(rank);
  for (int axis = 0; axis < rank; ++axis)
    margins.push_back({signed_size_of(node, befores[axis]), signed_size_of(node, afters[axis])});
  return margins;
}

// The source index for the padding modes that repeat the tensor's elements. Negative pads crop first.
Expr repeated_index(const Node& node, std::string_view mode, const Expr& index, const Expr& extent,
                    const Margins& margins) {
  if ((margins.before <= 0 && margins.after <= 0).is(1)) return index - margins.before;
  const Expr cut = max(-margins.before, 0);
  const Expr last = extent - cut - max(-margins.after, 0) - 1;
  node.require(0 <= last || eq(extent + margins.before + margins.after, 0), "mode '", mode,
               "' cannot pad an empty axis");
  const Expr position = index - max(margins.before, 0);
  if (mode == "edge") return cut + clamp(position, 0, last);
  if (mode == "wrap") return cut + floor_mod(position, last + 1);
  const bool reflects_once = (margins.before <= last && margins.after <= last).is(1);
  const Expr folded = reflects_once ? max(position, -position) : floor_mod(position, 2 * last);
  return cut + min(folded, 2 * last - folded);
}

// A vector cannot divide its indices. So where the last axis would, only its margins do, in tensors of their own.
Tensor with_margins_apart(const Node& node, const Shape& shape, const Margins& margins,
                          const std::function<Expr(const Exprs&)>& element,
                          const std::function<Expr(const Exprs&)>& inner_element) {
  const int last = static_cast<int>(shape.size()) - 1;
  const Expr end = shape.back() - margins.after;
  const Tensor before = node.compute(replaced(shape, last, margins.before), element);
  const Tensor after = node.compute(replaced(shape, last, margins.after),
                                    [&](const Exprs& i) { return element(replaced(i, last, i.back() + end)); });
  return node.compute(shape, [&](const Exprs& i) {
    return select(i.back() < margins.before, before(i),
                  select(i.back() < end, inner_element(i), after(replaced(i, last, i.back() - end))));
  });
}

Tensor repeating_pad(const Node& node, std::string_view mode, const Shape& shape, const std::vector<Margins>& margins) {
  const Tensor& x = node.input(0);
  const auto source_of = [&](Exprs i) {
    for (int axis = 0; axis < x.rank(); ++axis)
      i[axis] = repeated_index(node, mode, i[axis], x.extent(axis), margins[axis]);
    return i;
  };
  const auto element = [&](const Exprs& i) { return x(source_of(i)); };
  if (x.rank() == 0 || !source_of(axes_of(shape)).back()->contains(Op::kFloorMod) ||
      x.shape.back().op() == Op::kConstant || !(0 <= margins.back().before && 0 <= margins.back().after).is(1))
    return node.compute(shape, element);
  return with_margins_apart(node, shape, margins.back(), element, [&](const Exprs& i) {
    return x(replaced(source_of(i), x.rank() - 1, i.back() - margins.back().before));
  });
}

Tensor lower_pad(const Node& node) {
  const Tensor& x = node.input(0);
  const std::string mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const std::vector<Margins> margins = margins_of(node, x.rank());
  Expr fill = node.has_attribute("value") ? cast(x.type, node.real("value")) : zero_of(node, x.type);
  if (node.has_input(2) && !product(node.input(2).shape).is(0)) fill = scalar_of(node, node.input(2));

  Shape shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr growth = margins[axis].before + margins[axis].after;
    shape[axis] = (0 <= growth).is(1) ? shape[axis] + growth : size_of(node, shape[axis] + growth);
  }
  if (mode != "constant") return repeating_pad(node, mode, shape, margins);
  return node.compute(shape, [&](Exprs i) {
    Expr inside = true;
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = i[axis] - margins[axis].before;
      inside = inside && inside_margins(i[axis], x.extent(axis), margins[axis].before, margins[axis].after);
    }
    return select(inside, x(i), fill);
  });
}

Tensor lower_trilu(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 2, Node::kAnyRank);
  const Expr diagonal = node.has_input(1) ? scalar_of(node, node.input(1)) : Expr(0);
  const bool is_upper = node.flag("upper", true);
  return node.compute(x.shape, [&](const Exprs& i) {
    const Expr offset = i[x.rank() - 1] - i[x.rank() - 2];
    return select(is_upper ? offset >= diagonal : offset <= diagonal, x(i), zero_of(node, x.type));
  });
}

}  // namespace

void add_slice_operators(OperatorTable& table) {
  table.add(
      "Concat",
      [](const Node& node) { return concatenated(node, node.inputs(), node.axis("axis", node.input(0).rank())); },
      Halves::kMoved);
  table.add("Pad", lower_pad, Halves::kMoved);
  table.add("Slice", lower_slice, Halves::kMoved);
  table.add("Split", lower_split, Halves::kMoved);
  table.add("Trilu", lower_trilu, Halves::kMoved);
}

}  // namespace tilewright::frontend
