// Each work item takes some patches of the output and some output channels, and does three things in its scratch
// memory: it transforms the patches' inputs, multiplies them by the transformed weights (a matrix product for each
// frequency), and transforms the products back, with the epilogue. Unfused, the inputs are transformed in a pass of
// their own, so that the output channels can be divided finely without repeating that work.
//
// In float, every output of a patch gets rounding errors in proportion to the patch's largest inputs. So the transform
// also sums their squares, and a patch that is far louder than one of its windows is computed again, directly.
#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "ir/analysis.h"
#include "schedules/forms.h"
#include "schedules/operands.h"
#include "schedules/winograd_patch.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

class Winograd {
 public:
  Winograd(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs)
      : context_(context),
        root_(anatomy.roots[0]),
        image_(anatomy.operands[0]),
        weights_(anatomy.operands[1].value),
        roles_(roles_of(root_, context)),
        patch_(WinogradPatch::fitting(schedule.get(decision::kWinogradTile, 2), anatomy).value()),
        outline_{.buffers = anatomy.buffers} {
    patch_axes_ = roles_.rows;
    channel_axes_ = roles_.reduced;
    for (const auto& [window, line] : std::views::zip(image_.windows, patch_.lines())) {
      std::ranges::replace(patch_axes_, window.position,
                           axis(window.position->name, ceil_div(extent_of(window.position), line.outputs())));
      std::erase(channel_axes_, window.tap);
    }
    channel_ = axis("channel", product(extents_of(channel_axes_)));
    build(schedule, repairs == Repairs::kIncluded && is_float(type()));
  }

  Outline outline() && { return std::move(outline_); }

 private:
  using Planes = std::function<Expr(const Expr& plane, const Expr& patch, const Expr& position)>;

  // A work item's patch and output channel: counted within the item, and within the whole.
  struct Place {
    Expr patch;
    Expr column;
    Expr global_patch;
    Expr global_column;
  };

  DType type() const { return weights_.type(); }
  Expr times(const Expr& input, const Expr& weight) const {
    return with_operands(root_.reduction().value()[0], {input, weight});
  }

  // The buffer holds a row of `length` for each patch, in each of `count` planes. Rows are padded so that they do not
  // all fall into the same sets of the cache.
  Planes planes(BufferRole role, std::int64_t count, std::int64_t patches, std::int64_t length) {
    const std::int64_t lanes = context_.lanes_for(type());
    const std::int64_t pitch = (ceil_div(length, lanes) | 1) * lanes;
    const std::int64_t plane = (patches * pitch / lanes | 1) * lanes;
    const int buffer = outline_.add_buffer({role, type(), count * plane});
    return [=, this](const Expr& number, const Expr& patch, const Expr& position) {
      return load(type(), buffer, {number * plane + patch * pitch + position});
    };
  }

  void build(const Schedule& schedule, bool repairs) {
    const Expr all_patches = axis("patch", product(extents_of(patch_axes_)));
    const Expr all_columns = axis("column", product(extents_of(roles_.columns)));
    const Expr frequency = axis("frequency", patch_.frequencies());

    // A stand-in with the product's structure decides the tiles and the work items.
    const Expr shape_of_product =
        sum({channel_}, times(load(type(), 0, {all_patches + channel_}), transformed_weights_stand_in(all_columns)));
    const Nest whole{{all_patches, all_columns}, {{load(type(), 0, {all_patches, all_columns}), shape_of_product}}};
    Schedule along_columns = schedule;
    along_columns.decisions[decision::kVectorAxis] = 1;
    const Tiling tiling = make_tiling(whole, along_columns, context_);
    Blocks blocks;
    cut({all_patches}, schedule.get(decision::kRowParts, 1), tiling, context_, blocks);
    cut({all_columns}, schedule.get(decision::kColumnParts, 1), tiling, context_, blocks);
    const bool columns_first = static_cast<LoopOrder>(schedule.get(decision::kItemOrder)) == LoopOrder::kRowsInnermost;
    const Blocked item = block(whole, blocks, columns_first ? Exprs{all_columns, all_patches} : whole.axes);
    const Expr global_patch = item.nest.destination()[0];
    const Expr global_column = item.nest.destination()[1];
    const Expr column = item.nest.axes.back();
    const Expr patch = item.nest.axes.size() == 2 ? item.nest.axes[0] : Expr(0);

    const bool is_unfused = schedule.get(decision::kUnfused) != 0 && has_fixed_extents(roles_.rows);
    const Expr input_row = is_unfused ? global_patch : patch;
    const auto input_planes = [&](std::int64_t count) {
      return planes(is_unfused ? BufferRole::kTemporary : BufferRole::kScratch, count,
                    (is_unfused ? all_patches : patch)->bounds.max + 1, extent_of(channel_)->integer);
    };
    const Planes inputs = input_planes(patch_.frequencies());
    const Planes products =
        planes(BufferRole::kScratch, patch_.frequencies(), patch->bounds.max + 1, column->bounds.max + 1);
    const Expr weights = substitute(pack_weights(all_columns, frequency, tiling), {{all_columns->name, global_column}});

    Nest forward{.axes = {is_unfused ? all_patches : patch, channel_}};
    const Exprs pixels = inputs_of(is_unfused ? all_patches : global_patch);
    std::optional<Repair> repair;
    if (repairs) {
      const Exprs squares = patch_.sums_of_squares(pixels);
      const Planes stored = input_planes(std::ssize(squares));
      for (const auto& [k, value] : std::views::enumerate(squares))
        forward.writes.push_back({stored(k, forward.axes.front(), channel_), value});
      const Expr region = axis("region", std::ssize(squares));
      repair = repair_of({patch, column, global_patch, global_column}, region, stored(region, input_row, channel_),
                         all_columns, tiling);
    }
    Exprs gathered;
    for (const auto& [f, value] : std::views::enumerate(patch_.transform_inputs(pixels))) {
      forward.writes.push_back({inputs(f, forward.axes.front(), channel_), value});
      gathered.push_back(products(f, patch, column));
    }
    Nest multiply{{column, frequency, patch},
                  {{products(frequency, patch, column),
                    sum({channel_}, times(inputs(frequency, input_row, channel_), weights))}}};
    if (static_cast<LoopOrder>(schedule.get(decision::kTileOrder)) != LoopOrder::kRowsInnermost)
      std::swap(multiply.axes[0], multiply.axes[1]);
    Nest backward{{patch, column}, finished(gathered, global_patch, global_column)};
    for (Nest* nest : {&forward, &multiply, &backward}) std::erase(nest->axes, Expr(0));
    Pass pass{item.items, {{multiply, tiling}, along_last_axis(backward, schedule)}, repair};
    if (is_unfused) {
      add_pass_for(along_last_axis(forward, schedule));
    } else {
      pass.nests.insert(pass.nests.begin(), along_last_axis(forward, schedule));
    }
    outline_.run.push_back(std::move(pass));
  }

  void add_pass_for(const TiledNest& tiled) {
    constexpr std::int64_t kItemsPerThread = 8;
    Blocks blocks;
    cut(tiled.nest.axes, kItemsPerThread * context_.target.threads, tiled.tiling, context_, blocks);
    const Blocked item = block(tiled.nest, blocks, tiled.nest.axes);
    outline_.run.push_back({item.items, {{item.nest, tiled.tiling}}});
  }

  Expr transformed_weights_stand_in(const Expr& column) const {
    return load(type(), loaded_tensors(weights_).front(), {column + channel_});
  }

  TiledNest along_last_axis(const Nest& nest, const Schedule& schedule) const {
    const Schedule own{
        .decisions = {{decision::kVectorAxis, 1}, {decision::kPrefetchData, schedule.get(decision::kPrefetchData)}}};
    return {nest, make_tiling(nest, own, context_)};
  }

  Expr pack_weights(const Expr& column, const Expr& frequency, const Tiling& tiling) {
    Bindings bindings;
    bind_digits(roles_.columns, column, bindings);
    bind_digits(channel_axes_, channel_, bindings);
    Exprs taps;
    for (std::int64_t tap = 0; tap < patch_.lines()[0].taps() * patch_.lines()[1].taps(); ++tap) {
      bind_digits({image_.windows[0].tap, image_.windows[1].tap}, tap, bindings);
      taps.push_back(substitute(weights_, bindings));
    }
    const Expr weight = axis("weight", patch_.weights());
    const Panels panels({column}, {weight, channel_}, tiling);
    const Expr packed =
        load(type(), outline_.add_buffer({BufferRole::kPacked, type(), panels.elements}), {panels.offset});
    std::vector<Write> writes;
    for (const auto& [number, value] : std::views::enumerate(patch_.transform_weights(taps))) {
      writes.push_back({substitute(packed, {{weight->name, number}}), value});
    }
    panels.fill(writes, context_, outline_);
    return substitute(packed, {{weight->name, patch_.weight_at(frequency)}});
  }

  // Binds `along` of each window to a point of a patch's inputs or outputs, and says whether that point exists.
  Expr bind_point(const Bindings& patch, std::int64_t point, Expr Window::* along, Bindings& bindings) const {
    const bool is_input = along == &Window::span;
    const std::int64_t width = is_input ? patch_.lines()[1].frequencies() : patch_.lines()[1].outputs();
    Expr exists = true;
    for (const auto& [window, line, offset] :
         std::views::zip(image_.windows, patch_.lines(), std::array{point / width, point % width})) {
      const Expr position = patch.at(window.position->name) * line.outputs() * (is_input ? line.stride() : 1) + offset;
      bindings.insert_or_assign((window.*along)->name, position);
      exists = exists && position < extent_of(window.*along);
    }
    return exists;
  }

  Exprs inputs_of(const Expr& patch) const {
    Bindings corner;
    bind_digits(patch_axes_, patch, corner);
    Bindings bindings = corner;
    bind_digits(channel_axes_, channel_, bindings);
    Exprs inputs;
    for (std::int64_t point = 0; point < patch_.frequencies(); ++point) {
      const Expr exists = bind_point(corner, point, &Window::span, bindings);
      inputs.push_back(select(exists, substitute(image_.unwindowed, bindings), 0));
    }
    return inputs;
  }

  std::vector<Write> finished(const Exprs& products, const Expr& patch, const Expr& column) const {
    Bindings corner;
    bind_digits(patch_axes_, patch, corner);
    Bindings bindings = corner;
    bind_digits(roles_.columns, column, bindings);
    const Expr total = variable("total", type(), 1);
    const Expr epilogue = replace(root_.value(), root_.reduction().value(), total);
    std::vector<Write> writes;
    for (const auto& [point, value] : std::views::enumerate(patch_.transform_products(products))) {
      const Expr exists = bind_point(corner, point, &Window::position, bindings);
      const Exprs at_point = substitute(Exprs{root_.destination(), epilogue}, bindings);
      // Only the epilogue's own loads can be out of bounds. Guarding the transform too would keep points from sharing
      // it.
      const Expr guarded = rewrite(at_point[1], [&](const Expr& part) -> std::optional<Expr> {
        if (part == total) return value;
        return part.op() == Op::kLoad ? std::optional(select(exists, part, Expr::integer(part.type(), 0)))
                                      : std::nullopt;
      });
      writes.push_back({at_point[0], guarded, exists});
    }
    return writes;
  }

  // `squares` is one channel's part of the energy in a region of the patch (see WinogradPatch::sums_of_squares).
  Repair repair_of(const Place& place, const Expr& region, const Expr& squares, const Expr& all_columns,
                   const Tiling& tiling) {
    const Expr& regions = extent_of(region);
    const int buffer = outline_.add_buffer({BufferRole::kScratch, type(), regions * (place.patch->bounds.max + 1)});
    const auto energy = [&](const Expr& of) { return load(type(), buffer, {place.patch * regions + of}); };
    Nest survey{{place.patch, region}, {{energy(region), sum({channel_}, squares * gain_of_channel())}}};
    std::erase(survey.axes, Expr(0));
    const Schedule along_channels{.decisions = {{decision::kVectorAxis, vector_axis_number(survey, channel_)},
                                                {decision::kRows, std::min<std::int64_t>(regions->integer, 5)}}};

    Bindings corner;
    bind_digits(patch_axes_, place.global_patch, corner);
    Expr quietest = Expr::real(type(), INFINITY);
    for (const auto& [k, output] : std::views::enumerate(patch_.first_outputs_of_cores())) {
      Bindings unused;
      const Expr exists = bind_point(corner, output, &Window::position, unused);
      quietest = min(quietest, select(exists, energy(k + 1), INFINITY));
    }
    // Even data gives a ratio of 4 to 20. At this one, a lone pixel is 90 times as large as those around it.
    constexpr float kLargestRatio = 2048;
    const Expr is_even = energy(0) - quietest * kLargestRatio <= 0;  // False for NaN, and so for two infinities.
    return {.survey = {{survey, make_tiling(survey, along_channels, context_)}},
            .parts = place.patch.is(0) ? Exprs{} : Exprs{place.patch},
            .is_needed = !is_even,
            .plain = direct_patch(place, corner, all_columns, tiling)};
  }

  // Channels may be in different units, so each counts as much as its weights make of it.
  Expr gain_of_channel() {
    Bindings digits;
    bind_digits(channel_axes_, channel_, digits);
    const Expr weight = substitute(weights_, digits);
    Exprs others = roles_.columns;
    others.insert(others.end(), {image_.windows[0].tap, image_.windows[1].tap});
    return tabulate(sum(others, weight * weight), {channel_}, context_, outline_);
  }

  // Outputs past the edge repeat the last real one.
  TiledNest direct_patch(const Place& place, const Bindings& corner, const Expr& all_columns, Tiling tiling) {
    Bindings bindings = corner;
    bind_digits(roles_.columns, all_columns, bindings);
    bind_digits(channel_axes_, channel_, bindings);
    Exprs axes{place.column};
    for (const auto& [window, line] : std::views::zip(image_.windows, patch_.lines())) {
      const std::string& name = window.position->name;
      axes.push_back(axis(name + "_in_patch", line.outputs()));
      bindings[name] = min(corner.at(name) * line.outputs() + axes.back(), extent_of(window.position) - 1);
    }
    const Exprs steps{image_.windows[0].tap, image_.windows[1].tap, channel_};
    const Panels panels({all_columns}, steps, tiling);
    const int buffer = outline_.add_buffer(
        {.role = BufferRole::kPacked, .type = type(), .elements = panels.elements, .is_cold = true});
    const Expr packed = load(type(), buffer, {panels.offset});
    panels.fill({{packed, substitute(weights_, bindings)}}, context_, outline_);

    const Expr total = variable("total", type(), 1);
    const Nest epilogue = substitute(with_replaced(root_, root_.reduction().value(), total), bindings, axes);
    const Nest whole = with_replaced(epilogue, total, sum(steps, substitute(image_.value, bindings) * packed));
    const std::int64_t width = tiling.points_along(all_columns);
    const std::int64_t row = patch_.lines()[1].outputs();
    const bool row_fits = (row + 1) * width < context_.target.vector_registers * tiling.lanes;
    tiling.points = {{all_columns->name, width}, {axes.back()->name, row_fits ? row : 1}};
    tiling.unroll = 1;
    tiling.prefetch = tiling.prefetch_data = false;
    return {substitute(whole, {{all_columns->name, place.global_column}}, axes), tiling};
  }

  const Context& context_;
  const Nest& root_;
  const Operand& image_;
  const Expr& weights_;
  Roles roles_;
  WinogradPatch patch_;
  Outline outline_;
  Exprs patch_axes_;    // The rows, with each window's position counted in patches.
  Exprs channel_axes_;  // The reduction, without the windows' taps.
  Expr channel_;
};

}  // namespace

bool suits_winograd(const Anatomy& anatomy, const Context& context) {
  if (!anatomy.contracts || anatomy.producer || anatomy.operands[0].windows.size() != 2) return false;
  const Operand& image = anatomy.operands[0];
  const Expr& weights = anatomy.operands[1].value;
  const Roles roles = roles_of(anatomy.roots[0], context);
  const auto is_plain = [&](const Window& window) {
    const std::int64_t taps = extent_of(window.tap).as_integer().value_or(0);
    return window.stride <= 2 && window.dilation == 1 && taps >= 3 && taps <= 5 &&
           std::ranges::contains(roles.rows, window.position);
  };
  const bool has_arithmetic =
      weights.type() == DType::kFloat32 || anatomy.roots[0].reduction().value()[0].op() == Op::kDotShorts;
  return has_arithmetic && context.is_constant(weights) && !context.is_constant(image.value) &&
         std::ranges::all_of(image.windows, is_plain) && roles.batch.empty() && !roles.columns.empty() &&
         roles.reduced.size() > 2 && has_fixed_extents(roles.reduced) && WinogradPatch::fitting(2, anatomy);
}

Outline winograd_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs) {
  return Winograd(anatomy, schedule, context, repairs).outline();
}

}  // namespace tilewright
