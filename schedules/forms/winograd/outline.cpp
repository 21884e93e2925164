// Each work item takes some patches of the output and some output channels, and does three things in its scratch
// memory: it transforms the patches' inputs, multiplies them by the transformed weights (a matrix product for each
// frequency), and transforms the products back, with the epilogue. Unfused, the inputs are transformed in a phase of
// their own, so that the output channels can be divided finely without repeating that work.
#include <algorithm>
#include <functional>
#include <ranges>

#include "ir/analysis.h"
#include "schedules/emit/operands.h"
#include "schedules/forms/winograd/patched_convolution.h"
#include "schedules/forms/winograd/repair.h"
#include "schedules/forms/winograd/winograd.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

class Winograd {
 public:
  Winograd(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs)
      : context_(context),
        layer_(anatomy, decision::kWinogradTile.of(schedule), context),
        outline_{.buffers = anatomy.buffers} {
    build(schedule, repairs == Repairs::kIncluded && is_float(layer_.type()));
  }

  Outline outline() && { return std::move(outline_); }

 private:
  using Planes = std::function<Expr(const Expr& plane, const Expr& patch, const Expr& position)>;

  Expr times(const Expr& input, const Expr& weight) const {
    return with_operands(layer_.root.reduction().value()[0], {input, weight});
  }

  // The buffer holds a row of `length` for each patch, in each of `count` planes. Rows are padded so that they do not
  // all fall into the same sets of the cache.
  Planes planes(BufferRole role, std::int64_t count, std::int64_t patches, std::int64_t length) {
    const std::int64_t lanes = context_.lanes_for(layer_.type());
    const std::int64_t pitch = (ceil_div(length, lanes) | 1) * lanes;
    const std::int64_t plane = (patches * pitch / lanes | 1) * lanes;
    const int buffer = outline_.add_buffer({role, layer_.type(), count * plane});
    return [=, this](const Expr& number, const Expr& patch, const Expr& position) {
      return load(layer_.type(), buffer, {number * plane + patch * pitch + position});
    };
  }

  void build(const Schedule& schedule, bool repairs) {
    const Expr all_patches = axis("patch", product(extents_of(layer_.patch_axes)));
    const Expr all_columns = axis("column", product(extents_of(layer_.roles.columns)));
    const Expr frequency = axis("frequency", layer_.patch.frequencies());

    // A stand-in with the product's structure decides the tiles and the work items.
    const Expr shape_of_product = sum({layer_.channel}, times(load(layer_.type(), 0, {all_patches + layer_.channel}),
                                                              transformed_weights_stand_in(all_columns)));
    const Nest whole{{all_patches, all_columns},
                     {{load(layer_.type(), 0, {all_patches, all_columns}), shape_of_product}}};
    Schedule along_columns = schedule;
    along_columns.decisions[decision::kVectorAxis] = 1;
    const Tiling tiling = make_tiling(whole, along_columns, context_);
    Blocks blocks;
    cut({all_patches}, decision::kRowParts.of(schedule), tiling, context_, blocks);
    cut({all_columns}, decision::kColumnParts.of(schedule), tiling, context_, blocks);
    const bool columns_first = static_cast<LoopOrder>(decision::kItemOrder.of(schedule)) == LoopOrder::kRowsInnermost;
    const Blocked item = block(whole, blocks, columns_first ? Exprs{all_columns, all_patches} : whole.axes);
    const Expr global_patch = item.nest.destination()[0];
    const Expr global_column = item.nest.destination()[1];
    const Expr column = item.nest.axes.back();
    const Expr patch = item.nest.axes.size() == 2 ? item.nest.axes[0] : Expr(0);

    const bool is_unfused = decision::kUnfused.of(schedule) != 0 && has_fixed_extents(layer_.roles.rows);
    const Expr input_row = is_unfused ? global_patch : patch;
    const auto input_planes = [&](std::int64_t count) {
      return planes(is_unfused ? BufferRole::kTemporary : BufferRole::kScratch, count,
                    (is_unfused ? all_patches : patch)->bounds.max + 1, extent_of(layer_.channel)->integer);
    };
    const Planes inputs = input_planes(layer_.patch.frequencies());
    const Planes products =
        planes(BufferRole::kScratch, layer_.patch.frequencies(), patch->bounds.max + 1, column->bounds.max + 1);
    const Expr weights = substitute(pack_weights(all_columns, frequency, tiling), {{all_columns->name, global_column}});

    Nest forward{.axes = {is_unfused ? all_patches : patch, layer_.channel}};
    const Exprs pixels = inputs_of(is_unfused ? all_patches : global_patch);
    std::optional<Repair> repair;
    if (repairs) {
      const Exprs squares = layer_.patch.sums_of_squares(pixels);
      const Planes stored = input_planes(std::ssize(squares));
      for (const auto& [k, value] : std::views::enumerate(squares))
        forward.writes.push_back({stored(k, forward.axes.front(), layer_.channel), value});
      const Expr region = axis("region", std::ssize(squares));
      repair = winograd_repair(layer_, {patch, column, global_patch, global_column, all_columns},
                               stored(region, input_row, layer_.channel), region, tiling, context_, outline_);
    }
    Exprs gathered;
    for (const auto& [f, value] : std::views::enumerate(layer_.patch.transform_inputs(pixels))) {
      forward.writes.push_back({inputs(f, forward.axes.front(), layer_.channel), value});
      gathered.push_back(products(f, patch, column));
    }
    Nest multiply{{column, frequency, patch},
                  {{products(frequency, patch, column),
                    sum({layer_.channel}, times(inputs(frequency, input_row, layer_.channel), weights))}}};
    if (static_cast<LoopOrder>(decision::kTileOrder.of(schedule)) != LoopOrder::kRowsInnermost)
      std::swap(multiply.axes[0], multiply.axes[1]);
    Nest backward{{patch, column}, finished(gathered, global_patch, global_column)};
    for (Nest* nest : {&forward, &multiply, &backward}) std::erase(nest->axes, Expr(0));
    PhaseOutline phase{item.items, {{multiply, tiling}, along_last_axis(backward, schedule)}, repair};
    if (is_unfused) {
      add_pass_for(along_last_axis(forward, schedule));
    } else {
      phase.nests.insert(phase.nests.begin(), along_last_axis(forward, schedule));
    }
    outline_.run.push_back(std::move(phase));
  }

  void add_pass_for(const TiledNest& tiled) {
    constexpr std::int64_t kItemsPerThread = 8;
    Blocks blocks;
    cut(tiled.nest.axes, kItemsPerThread * context_.target.threads, tiled.tiling, context_, blocks);
    const Blocked item = block(tiled.nest, blocks, tiled.nest.axes);
    outline_.run.push_back({item.items, {{item.nest, tiled.tiling}}});
  }

  Expr transformed_weights_stand_in(const Expr& column) const {
    return load(layer_.type(), loaded_tensors(layer_.weights).front(), {column + layer_.channel});
  }

  TiledNest along_last_axis(const Nest& nest, const Schedule& schedule) const {
    const Schedule own{
        .decisions = {{decision::kVectorAxis, 1}, {decision::kPrefetchData, decision::kPrefetchData.of(schedule)}}};
    return {nest, make_tiling(nest, own, context_)};
  }

  Expr pack_weights(const Expr& column, const Expr& frequency, const Tiling& tiling) {
    Bindings bindings;
    bind_digits(layer_.roles.columns, column, bindings);
    bind_digits(layer_.channel_axes, layer_.channel, bindings);
    Exprs taps;
    for (std::int64_t tap = 0; tap < layer_.patch.lines()[0].taps() * layer_.patch.lines()[1].taps(); ++tap) {
      bind_digits({layer_.image.windows[0].tap, layer_.image.windows[1].tap}, tap, bindings);
      taps.push_back(substitute(layer_.weights, bindings));
    }
    const Expr weight = axis("weight", layer_.patch.weights());
    const Panels panels({column}, {weight, layer_.channel}, tiling);
    const Expr packed = load(layer_.type(), outline_.add_buffer({BufferRole::kPacked, layer_.type(), panels.elements}),
                             {panels.offset});
    std::vector<Write> writes;
    for (const auto& [number, value] : std::views::enumerate(layer_.patch.transform_weights(taps))) {
      writes.push_back({substitute(packed, {{weight->name, number}}), value});
    }
    panels.fill(writes, context_, outline_);
    return substitute(packed, {{weight->name, layer_.patch.weight_at(frequency)}});
  }

  Exprs inputs_of(const Expr& patch) const {
    Bindings corner;
    bind_digits(layer_.patch_axes, patch, corner);
    Bindings bindings = corner;
    bind_digits(layer_.channel_axes, layer_.channel, bindings);
    Exprs inputs;
    for (std::int64_t point = 0; point < layer_.patch.frequencies(); ++point) {
      const Expr exists = layer_.bind_point(corner, point, &Window::span, bindings);
      inputs.push_back(select(exists, substitute(layer_.image.unwindowed, bindings), 0));
    }
    return inputs;
  }

  std::vector<Write> finished(const Exprs& products, const Expr& patch, const Expr& column) const {
    Bindings corner;
    bind_digits(layer_.patch_axes, patch, corner);
    Bindings bindings = corner;
    bind_digits(layer_.roles.columns, column, bindings);
    const Expr total = variable("total", layer_.type(), 1);
    const Expr epilogue = replace(layer_.root.value(), layer_.root.reduction().value(), total);
    std::vector<Write> writes;
    for (const auto& [point, value] : std::views::enumerate(layer_.patch.transform_products(products))) {
      const Expr exists = layer_.bind_point(corner, point, &Window::position, bindings);
      const Exprs at_point = substitute(Exprs{layer_.root.destination(), epilogue}, bindings);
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

  const Context& context_;
  const PatchedConvolution layer_;
  Outline outline_;
};

}  // namespace

Outline winograd_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs) {
  return Winograd(anatomy, schedule, context, repairs).outline();
}

}  // namespace tilewright
