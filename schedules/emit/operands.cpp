#include "schedules/emit/operands.h"

#include <algorithm>
#include <numeric>

#include "ir/analysis.h"

namespace tilewright {

Exprs axes_used_by(Exprs axes, const Expr& value) {
  std::erase_if(axes, [&](const Expr& axis) { return !depends_on(value, axis); });
  return axes;
}

Panels::Panels(const Exprs& tiled, const Exprs& steps, const Tiling& tiling) {
  Exprs indices;
  Exprs within_indices;
  Exprs within_axes;
  for (const Expr& whole : tiled) {
    const Expr points = tiling.points_along(whole);
    const Expr extent = substitute(extent_of(whole), unpacked_);
    const Expr tile = axis(whole->name + "_panel", ceil_div(extent_of(whole)->bounds.max, points));
    const Expr point = points.is(1) ? Expr(0) : axis(whole->name, points);
    axes_.push_back(tile);
    indices.push_back(floor_div(whole, points));
    unpacked_.emplace(whole->name, tile * points + point);
    is_real_ = is_real_ && tile * points + point < extent;
    if (points.is(1)) continue;
    // The vector axis goes innermost.
    const auto position = tiling.is_vector_axis(whole) ? std::ssize(within_axes) : 0;
    within_axes.insert(within_axes.begin() + position, point);
    within_indices.insert(within_indices.begin() + position, floor_mod(whole, points));
  }
  axes_.append_range(steps);
  axes_.append_range(within_axes);
  indices.append_range(steps);
  indices.append_range(within_indices);
  Shape shape;
  std::ranges::transform(axes_, std::back_inserter(shape), extent_of);
  offset = flatten_index(indices, shape);
  elements = product(shape);
}

void Panels::fill(const std::vector<Write>& writes, const Context& context, Outline& outline) const {
  Nest nest = substitute({.writes = writes}, unpacked_, {});
  nest.axes = axes_used_by(axes_, nest.destination());
  for (Write& write : nest.writes) write.value = select(is_real_, write.value, 0);
  PhaseOutline phase;
  if (nest.axes.size() > 1) {
    phase.items = {nest.axes.front()};
    nest.axes.erase(nest.axes.begin());
  }
  const Tiling tiling = make_tiling(nest, {.decisions = {{decision::kVectorAxis, 1}}}, context);
  phase.nests = {{nest, tiling}};
  outline.prepare.push_back(std::move(phase));
}

Expr pack(const Expr& constant, const Exprs& items, const Nest& nest, const Tiling& tiling, const Context& context,
          Outline& outline) {
  Exprs tiled = items;
  tiled.append_range(nest.axes);
  const Panels panels(axes_used_by(tiled, constant), axes_used_by(nest.reduced_axes(), constant), tiling);
  const int buffer = outline.add_buffer({BufferRole::kPacked, constant.type(), panels.elements});
  const Expr packed = load(constant.type(), buffer, {panels.offset});
  panels.fill({{packed, constant}}, context, outline);
  return packed;
}

Expr tabulate(const Expr& constant, const Exprs& axes, const Context& context, Outline& outline) {
  const Shape shape = extents_of(axes);
  // What is packed is read without masks, as far as the widest tile reaches.
  const Expr elements = product(shape) + decision::kVectors.most * context.lanes_for(DType::kFloat32);
  const int buffer = outline.add_buffer({BufferRole::kPacked, constant.type(), elements});
  const Expr entry = load(constant.type(), buffer, {flatten_index(axes, shape)});
  const Nest nest = canonical({axes, {{entry, constant}}}, context);
  outline.prepare.push_back({.nests = {{nest, make_tiling(nest, {}, context)}}});
  return entry;
}

bool is_strided(const Operand& operand, const Expr& vector_axis, const Context& context) {
  return std::ranges::any_of(collect(operand.value, Op::kLoad), [&](const Expr& load) {
    return depends_on(load, vector_axis) && context.typical_stride(load->operands.back(), vector_axis) != 1;
  });
}

bool needs_copy(const Operand& operand, const Nest& nest, const Expr& vector_axis, const Context& context) {
  if (context.is_constant(operand.value)) return false;
  // A select on the reduction's axes alone only cuts its loops.
  const bool is_guarded = std::ranges::any_of(collect(operand.value, Op::kSelect), [&](const Expr& choice) {
    return !axes_used_by(nest.axes, choice[0]).empty();
  });
  const bool is_shared = axes_used_by(nest.axes, operand.value).size() < nest.axes.size();
  return is_shared && (is_guarded || arithmetic_cost(operand.value) > 0 || is_strided(operand, vector_axis, context));
}

std::optional<Expr> scattered_channels(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts || anatomy.producer || anatomy.narrows) return std::nullopt;
  const Nest& root = anatomy.roots[0];
  const Roles roles = roles_of(root, context);
  const Exprs& channels = roles.columns.empty() ? roles.batch : roles.columns;
  if (channels.empty() || roles.rows.empty() || !has_fixed_extents(channels)) return std::nullopt;
  return context.typical_stride(root.destination()[0], channels.back()) == 1 ? std::nullopt
                                                                             : std::optional(channels.back());
}

bool can_copy(const Operand& operand, const Anatomy& anatomy) {
  const TensorIds read = loaded_tensors(operand.value);
  const auto is_local = [&](TensorId id) { return std::ranges::contains(anatomy.locals, id, &Local::buffer); };
  return !read.empty() && std::ranges::none_of(read, is_local);
}

Copy copy_of(const Operand& operand, const Expr& vector_axis, const Context& context, Outline& outline) {
  Local local{.buffer = outline.add_buffer({BufferRole::kScratch, operand.value.type()}),
              .axes = axes_in(operand.unwindowed),
              .value = operand.unwindowed};
  Exprs indices = local.axes;
  for (const Window& window : operand.windows) {
    std::ranges::replace(indices, window.span, window.position * window.stride + window.tap * window.dilation);
  }
  // In the order of the source that has the most axes, as a tensor has more than the factor that scales it.
  // A local has no strides yet, and keeps its order.
  const Expr source = std::ranges::max(collect(operand.unwindowed, Op::kLoad), {},
                                       [](const Expr& load) { return axes_in(load).size(); });
  const Expr offset = source->operands.size() == 1 ? source[0] : 0;
  local.storage_order.resize(local.axes.size());
  std::ranges::iota(local.storage_order, 0);
  std::ranges::stable_sort(local.storage_order, std::greater{}, [&](std::size_t position) -> std::int64_t {
    return depends_on(indices[position], vector_axis) ? -1 : context.typical_stride(offset, local.axes[position]);
  });
  return {local, load(operand.value.type(), local.buffer, indices)};
}

}  // namespace tilewright
