// Each work item takes some patches of the output and some output channels, and does three things in its scratch
// memory: it transforms the patches' inputs, multiplies them by the transformed weights (a matrix product for each
// frequency), and transforms the products back, with the epilogue. Unfused, the inputs are transformed in a phase of
// their own, so that the output channels can be divided finely without repeating that work. In a narrow
// arithmetic, both factors are narrowed after their transforms.
#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "ir/analysis.h"
#include "schedules/arithmetic/conversions.h"
#include "schedules/arithmetic/grouping.h"
#include "schedules/arithmetic/product.h"
#include "schedules/emit/operands.h"
#include "schedules/forms/winograd/patched_convolution.h"
#include "schedules/forms/winograd/repair.h"
#include "schedules/forms/winograd/winograd.h"
#include "schedules/instructions/words.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

class Winograd {
 public:
  Winograd(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs)
      : context_(context),
        layer_(anatomy, anatomy.narrows ? context.arithmetic().patch : decision::kWinogradTile.of(schedule), context),
        outline_{.buffers = anatomy.buffers} {
    if (anatomy.narrows) dot_ = dot_of_points(*anatomy.instruction);
    build(schedule, repairs == Repairs::kIncluded && is_float(layer_.type()) && !dot_);
  }

  Outline outline() && { return std::move(outline_); }

 private:
  using Planes = std::function<Expr(const Expr& plane, const Expr& patch, const Expr& position)>;

  struct ProductAxes {
    Expr frequency;
    Expr patch;
    Expr column;
  };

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
    const Expr transformed =
        inputs(frequency, all_patches - (is_unfused ? Expr(0) : global_patch - patch), layer_.channel);
    std::vector<Local> conversion;
    Expr total = dot_ ? narrow_sum(transformed, {frequency, all_patches, all_columns}, tiling, conversion)
                      : float_sum(transformed, {frequency, all_patches, all_columns}, tiling);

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
    std::erase(forward.axes, Expr(0));
    PhaseOutline phase{.items = item.items, .repair = repair};
    if (is_unfused) {
      add_pass_for(along_last_axis(forward, schedule));
      const Nest whole_product{{frequency, all_patches, all_columns}, {{whole.destination(), total}}};
      if (dot_) total = convert_once(std::exchange(conversion, {}), whole_product, context_, outline_).value();
    } else {
      phase.nests = {along_last_axis(forward, schedule)};
    }

    total = substitute(total, {{all_patches->name, global_patch}, {all_columns->name, global_column}});
    Nest multiply{{column, frequency, patch}, {{products(frequency, patch, column), total}}};
    if (static_cast<LoopOrder>(decision::kTileOrder.of(schedule)) != LoopOrder::kRowsInnermost)
      std::swap(multiply.axes[0], multiply.axes[1]);
    Nest backward{{patch, column}, finished(gathered, global_patch, global_column)};
    for (Nest* nest : {&multiply, &backward}) std::erase(nest->axes, Expr(0));
    const std::vector<Nest> nests = place_locals(conversion, multiply, context_, outline_);
    for (const Nest& nest : std::span(nests).first(nests.size() - 1))
      phase.nests.append_range(tiled_conversion(nest, context_));
    phase.nests.insert(phase.nests.end(), {{nests.back(), tiling}, along_last_axis(backward, schedule)});
    outline_.run.push_back(std::move(phase));
  }

  Expr float_sum(const Expr& input, const ProductAxes& axes, const Tiling& tiling) {
    return sum({layer_.channel}, times(input, at(axes.frequency, pack_weights(axes.column, tiling))));
  }

  // The transformed inputs of each patch and frequency are a row, and so are the weights of each column and frequency.
  Expr narrow_sum(const Expr& input, const ProductAxes& axes, const Tiling& tiling, std::vector<Local>& conversion) {
    const Grouping grouping({layer_.channel}, dot_.value());
    const Exprs steps = grouping.in_words({layer_.channel});
    const Keep keep = keep_in_locals(conversion, outline_);
    const NarrowRows x = narrow_first_factor(*dot_, {input, {axes.frequency, axes.patch}, {layer_.channel}, keep});
    Exprs word_axes{axes.frequency, axes.patch};
    word_axes.append_range(steps);
    const Expr input_word = keep(word_axes, grouping.word(input, x));

    const std::int64_t width = round_up(extent_of(axes.column)->integer, context_.lanes_for(layer_.type()));
    const Tiling one_panel{.points = {{axes.column->name, width}}};
    const Expr weights = pack_weights(axes.column, one_panel);
    NarrowRows w = narrow_second_factor(*dot_, {.value = weights,
                                                .axes = {weight_, axes.column},
                                                .steps = {layer_.channel},
                                                .keep = keep_in_tables(context_, outline_),
                                                .is_constant = true});
    Exprs panel_steps{weight_};
    panel_steps.append_range(steps);
    const Panels panels({axes.column}, panel_steps, tiling);
    const int buffer = outline_.add_buffer({BufferRole::kPacked, dot_->word, panels.elements});
    const Expr weight_word = load(dot_->word, buffer, {panels.offset});
    panels.fill({{weight_word, grouping.word(weights, w)}}, context_, outline_);
    return at(axes.frequency, rescaled(sum(steps, (*dot_)(input_word, weight_word)), x, w));
  }

  // What is written over the transformed weights' own axis, at the weight that serves a frequency.
  Expr at(const Expr& frequency, const Expr& value) const {
    return substitute(value, {{weight_->name, layer_.patch.weight_at(frequency)}});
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

  Expr pack_weights(const Expr& column, const Tiling& tiling) {
    Bindings bindings;
    bind_digits(layer_.roles.columns, column, bindings);
    bind_digits(layer_.channel_axes, layer_.channel, bindings);
    Exprs taps;
    for (std::int64_t tap = 0; tap < layer_.patch.lines()[0].taps() * layer_.patch.lines()[1].taps(); ++tap) {
      bind_digits({layer_.image.windows[0].tap, layer_.image.windows[1].tap}, tap, bindings);
      taps.push_back(substitute(layer_.weights, bindings));
    }
    const Panels panels({column}, {weight_, layer_.channel}, tiling);
    const Expr packed = load(layer_.type(), outline_.add_buffer({BufferRole::kPacked, layer_.type(), panels.elements}),
                             {panels.offset});
    std::vector<Write> writes;
    for (const auto& [number, value] : std::views::enumerate(layer_.patch.transform_weights(taps))) {
      writes.push_back({substitute(packed, {{weight_->name, number}}), value});
    }
    panels.fill(writes, context_, outline_);
    return packed;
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
  const Expr weight_ = axis("weight", layer_.patch.weights());
  std::optional<Dot> dot_;  // If the products are narrowed.
  Outline outline_;
};

}  // namespace

Outline winograd_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs) {
  return Winograd(anatomy, schedule, context, repairs).outline();
}

}  // namespace tilewright
