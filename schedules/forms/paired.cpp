// Winograd's inner product, which trades one multiplication of two for additions:
//
//   x0 * w0 + x1 * w1 = (x0 + w1) * (x1 + w0) - x0 * x1 - w0 * w1
//
// The last two products, the excess, belong to a row or to a column alone, so they cost next to nothing. Half of the
// sum's steps are paired in this way, which pays on a CPU whose adders have pipes of their own.
//
// Adding an input to a weight loses the digits of the smaller. So both are first balanced: the weights of each step,
// then each column of weights and each row of inputs, are scaled to a mean magnitude of one. A row that cannot be,
// as with an infinity in it, is computed again with plain steps.
#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "graph/dataflow.h"
#include "ir/analysis.h"
#include "schedules/emit/operands.h"
#include "schedules/forms/forms.h"
#include "schedules/forms/rules_of_thumb.h"
#include "support/arithmetic.h"
#include "target/instructions.h"

namespace tilewright {
namespace {

constexpr DType kFloat = DType::kFloat32;
constexpr std::int64_t kStepsWithPair = 4;

// The first two steps take one multiplication. The nest takes off the excess.
Exprs terms_with_pair(const Exprs& x, const Exprs& w) {
  return {(x[0] + w[1]) * (x[1] + w[0]), x[2] * w[2], x[3] * w[3]};
}

// A magnitude of zero divides only zeros.
Expr inverse(const Expr& magnitude) { return 1.0F / max(magnitude, std::numeric_limits<float>::min()); }

Expr mean(const Exprs& axes, const Expr& value) {
  return sum(axes, value) * (1.0F / static_cast<float>(product(extents_of(axes))->integer));
}

// Splits the innermost axis of the rows into panels of one tile each. The last panel repeats the last row as needed.
Nest in_panels(const Nest& root, const Expr& rows, const Expr& panel, const Expr& row) {
  Exprs axes = root.axes;
  axes.insert(axes.erase(std::ranges::find(axes, rows)), {panel, row});
  const Expr position = panel * extent_of(row) + row;
  const bool is_whole = floor_mod(extent_of(rows), extent_of(row)).is(0);
  return substitute(root, {{rows->name, is_whole ? position : min(position, extent_of(rows) - 1)}}, axes);
}

class PairedForm {
 public:
  PairedForm(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs)
      : repairs_(repairs),
        schedule_(schedule),
        context_(context),
        root_(anatomy.roots[0]),
        roles_(roles_of(root_, context)),
        tiling_(make_tiling(root_, schedule, context)),
        step_(axis("step", product(extents_of(roles_.reduced)))),
        group_(axis("group", floor_div(extent_of(step_), kStepsWithPair))),
        member_(axis("member", kStepsWithPair)),
        outline_{.buffers = anatomy.buffers} {
    const Expr rows = roles_.rows.back();
    const Expr row = axis(rows->name, std::max<std::int64_t>(tiling_.points_along(rows), 2));
    root_ = in_panels(root_, rows, axis("panel", ceil_div(extent_of(rows), extent_of(row))), row);
    roles_ = roles_of(root_, context);
    tiling_.regrouping = {terms_with_pair, 0.75};
    tiling_.unroll = std::max(tiling_.unroll, kStepsWithPair);

    const Expr reduction = root_.reduction().value();
    const std::size_t constant = context.is_constant(reduction[0][0]) ? 0 : 1;
    const Factor weights = balanced_weights(reduction[0][constant]);
    const Factor inputs = balanced_inputs(reduction[0][1 - constant]);
    const Expr total = sum({group_, member_}, inputs.value * weights.value) - inputs.excess - weights.excess;
    const Expr level_input = in_group(by_step(reduction[0][1 - constant] * step_scale_), member_);
    plain_ = with_replaced(root_, reduction, sum({group_, member_}, level_input * weights.value) * weights.magnitude);
    add_phases(with_replaced(root_, reduction, total * inputs.magnitude * weights.magnitude));
  }

  Outline outline() && { return std::move(outline_); }

 private:
  struct Factor {
    Expr value;  // Balanced, for a group and its member.
    Expr magnitude;
    Expr excess;
  };

  Expr in_group(const Expr& at_step, const Expr& member) const {
    return substitute(at_step, {{step_->name, group_ * kStepsWithPair + member}});
  }

  Expr excess_of(const Expr& at_step) const { return sum({group_}, in_group(at_step, 0) * in_group(at_step, 1)); }

  Expr by_step(const Expr& value) const {
    Bindings digits;
    bind_digits(roles_.reduced, step_, digits);
    return substitute(value, digits);
  }

  Factor balanced_weights(const Expr& weight) {
    // Inputs of one sign, as after a Relu, would make the excess grow with every pair, until it dwarfed the sum. So
    // every other pair has one of its steps negated, in both factors.
    const Expr step = flatten_index(roles_.reduced, extents_of(roles_.reduced));
    const Expr sign = select(eq(floor_mod(step, 2 * kStepsWithPair), 0), -1.0F, 1.0F);
    const Expr step_magnitude = tabulate(mean(roles_.columns, abs(weight)), roles_.reduced, context_, outline_);
    step_scale_ = tabulate(step_magnitude * sign, roles_.reduced, context_, outline_);
    const Expr level = weight * inverse(step_magnitude) * sign;
    const Expr magnitude = tabulate(mean(roles_.reduced, abs(level)), roles_.columns, context_, outline_);
    const Expr balanced = by_step(level * inverse(magnitude));
    const Nest product{root_.axes, {{root_.destination(), sum({group_, member_}, in_group(balanced, member_))}}};
    return {.value = pack(in_group(balanced, member_), {}, product, tiling_, context_, outline_),
            .magnitude = magnitude,
            .excess = tabulate(excess_of(balanced), roles_.columns, context_, outline_)};
  }

  // Stored in the order in which a tile reads them: reading several rows apart would lose most of the form's gain.
  Factor balanced_inputs(const Expr& input) {
    Exprs elements = roles_.rows;
    elements.insert(elements.end() - 1, step_);
    const Expr magnitude = add_local(roles_.rows, mean(roles_.reduced, abs(input * step_scale_)));
    const Expr scale = add_local(roles_.rows, inverse(magnitude));
    const Expr balanced = add_local(elements, by_step(input * step_scale_) * scale);
    return {in_group(balanced, member_), magnitude, add_local(roles_.rows, excess_of(balanced))};
  }

  Expr add_local(const Exprs& axes, const Expr& value) {
    const int buffer = outline_.add_buffer({BufferRole::kScratch, kFloat});
    locals_.push_back({buffer, axes, value, std::views::iota(0UZ, axes.size()) | std::ranges::to<std::vector>()});
    return load(kFloat, buffer, axes);
  }

  Exprs panels() const { return {roles_.rows.begin(), roles_.rows.end() - 1}; }

  void add_phases(Nest product) {
    Blocks blocks;
    cut(panels(), decision::kRowParts.of(schedule_), tiling_, context_, blocks);
    cut(roles_.columns, decision::kColumnParts.of(schedule_), tiling_, context_, blocks);
    const auto axes_by = [&](const Decision& order) {
      return in_order(root_.axes, roles_, static_cast<LoopOrder>(order.of(schedule_)));
    };
    product.axes = axes_by(decision::kTileOrder);
    const Exprs item_order = axes_by(decision::kItemOrder);
    PhaseOutline phase;
    if (decision::kUnfused.of(schedule_) != 0) {
      const Blocked item = block(balance_apart(product), blocks, item_order);
      phase = {item.items, {{item.nest, tiling_}}};
    } else {
      const Blocked item = block(product, blocks, item_order);
      const std::vector<Nest> nests = place_locals(locals_, item.nest, context_, outline_);
      phase.items = item.items;
      for (const Nest& nest : std::span(nests).first(nests.size() - 1)) add_balancing(nest, phase);
      phase.nests.push_back({nests.back(), tiling_});
    }
    if (repairs_ == Repairs::kIncluded)
      phase.repair = repair_of(block(plain_, blocks, item_order).nest, phase.nests.back().nest);
    outline_.run.push_back(std::move(phase));
  }

  // Both nests are one work item's. The second knows where that keeps its rows' magnitudes.
  Repair repair_of(Nest plain, const Nest& product) const {
    constexpr float kLargest = 1e30F;
    const Expr magnitude = loads_of(product.value(), locals_.front().buffer).front();
    const Expr is_balanced = eq(magnitude, 0) || (1 / kLargest <= magnitude && magnitude <= kLargest);
    const auto is_row = [&](const Expr& axis) {
      return std::ranges::contains(roles_.rows, axis->name, [](const Expr& row) { return row->name; });
    };
    const Exprs rows = plain.axes | std::views::filter(is_row) | std::ranges::to<Exprs>();
    std::erase_if(plain.axes, is_row);
    Tiling tiling = tiling_;
    tiling.regrouping.reset();
    tiling.prefetch = tiling.prefetch_data = false;
    tiling.unroll = kStepsWithPair;
    tiling.chunks = 1;
    tiling.strip = 0;
    return {.parts = rows, .is_needed = !is_balanced, .plain = {plain, tiling}};
  }

  // The inputs are then balanced only once, however finely the columns are divided. Returns the product, which reads
  // them.
  Nest balance_apart(const Nest& product) {
    constexpr std::int64_t kRowsInItem = 8;
    const std::vector<Nest> nests = place_locals(locals_, product, context_, outline_);
    for (const Local& local : locals_) outline_.buffers[local.buffer].role = BufferRole::kTemporary;
    Blocks blocks;
    cut(panels(), ceil_div(context_.typical_count(roles_.rows), kRowsInItem), tiling_, context_, blocks);
    PhaseOutline& phase = outline_.run.emplace_back();
    for (const Nest& nest : std::span(nests).first(nests.size() - 1)) {
      const Blocked item = block(nest, blocks, nest.axes);
      phase.items = item.items;
      add_balancing(item.nest, phase);
    }
    return nests.back();
  }

  void add_balancing(const Nest& nest, PhaseOutline& phase) const {
    for (const Nest& piece : partition(nest, nest.reduction() ? 0 : nest.axes.size(), context_)) {
      const Schedule own{.decisions = {{decision::kVectorAxis, piece.reduction() ? 0 : 1},
                                       {decision::kRows, 4},
                                       {decision::kUnroll, 2}}};
      phase.nests.push_back({piece, make_tiling(piece, own, context_)});
    }
  }

  Repairs repairs_;
  const Schedule& schedule_;
  const Context& context_;
  Nest root_;
  Roles roles_;
  Tiling tiling_;
  Expr step_;  // All of the reduction's axes, as one.
  Expr group_;
  Expr member_;
  Outline outline_;
  Expr step_scale_;  // Each step's weights are divided by this, and its inputs multiplied.
  Nest plain_;       // The same product, of the same packed weights, without pairs.
  std::vector<Local> locals_;
};

bool applies(const Anatomy& anatomy, const Context& context) {
  if (!InstructionSet(context.target).adds_beside_multiplying || !anatomy.contracts || anatomy.producer) return false;
  const Nest& root = anatomy.roots[0];
  const Roles roles = roles_of(root, context);
  const auto is_plain = [](const Operand& operand) {
    return operand.windows.empty() && operand.value.type() == kFloat;
  };
  const auto is_constant = [&](const Operand& operand) { return context.is_constant(operand.value); };
  const std::int64_t steps = product(extents_of(roles.reduced)).as_integer().value_or(0);
  return std::ranges::all_of(anatomy.operands, is_plain) && std::ranges::count_if(anatomy.operands, is_constant) == 1 &&
         roles.batch.empty() && !roles.rows.empty() && has_fixed_extents(roles.columns) &&
         std::ranges::contains(roles.columns, vector_axis_of(root, {}, context)) && steps > kStepsWithPair &&
         steps % kStepsWithPair == 0;
}

Outline paired_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs repairs) {
  Schedule along_columns = schedule;
  along_columns.decisions.erase(decision::kVectorAxis);
  return PairedForm(anatomy, along_columns, context, repairs).outline();
}

// A phase before the product balances the inputs once. With enough rows, each thread then multiplies those that it has
// balanced, and they stay in the second-level cache while the weights stream past. With 32 registers, measurements
// favour a tile of 8 by 2 and no unrolling over every larger one.
std::vector<Schedule> defaults(const Anatomy& anatomy, const Context& context) {
  constexpr std::int64_t kRowsForThread = 48;
  const std::int64_t registers = context.target.vector_registers;
  const Roles roles = roles_of(anatomy.roots[0], context);
  const std::int64_t threads = context.target.threads;
  const std::int64_t rows = context.typical_count(roles.rows);
  const std::int64_t row_bytes = rows * context.typical_count(roles.reduced) * kFloatBytes;
  const std::int64_t to_fit = ceil_div(row_bytes, context.target.l2_bytes);
  const std::int64_t row_parts =
      shared_evenly(std::max(to_fit, rows >= kRowsForThread * threads ? threads : 1), context);
  using namespace decision;
  return {{.decisions = {{kRows, registers / 4},
                         {kVectors, 2},
                         {kUnroll, registers > 16 ? kStepsWithPair : 2 * kStepsWithPair},
                         {kUnfused, 1},
                         {kRowParts, row_parts},
                         {kColumnParts, std::min(ceil_div(least_items(context), row_parts), kMostParts)},
                         {kTileOrder, std::to_underlying(LoopOrder::kRowsInnermost)},
                         {kItemOrder, std::to_underlying(LoopOrder::kRowsOutermost)},
                         {kPrefetch, 1}}}};
}

// A pair holds the weights of both its steps, a row's two inputs, and their two sums.
bool fits_registers(const Schedule& schedule, const Anatomy& /*anatomy*/, const Context& context) {
  return (decision::kRows.of(schedule) + 2) * decision::kVectors.of(schedule) + 4 <= context.target.vector_registers;
}

}  // namespace

Form paired_form() {
  using namespace decision;
  return {
      .name = "paired",
      .applies = applies,
      .requirement =
          "paired steps need a float product with constant weights, on a CPU whose adders have pipes of their own",
      .decisions = {kLanes, kVectors, kRowParts, kRows, kUnroll.with(always<4, 8, 16>), kColumnParts, kPrefetch,
                    kPrefetchData, kUnfused.with(always<0, 1>), kBatchParts, kTileOrder, kItemOrder, kStrip, kChunks},
      .defaults = defaults,
      .fits_registers = fits_registers,
      .error = {.mixes_values = true, .rounds_coarsely = true},
      .outline = paired_outline};
}

}  // namespace tilewright
