#include <algorithm>

#include "ir/algebra.h"
#include "ir/analysis.h"
#include "schedules/arithmetic/conversions.h"
#include "schedules/arithmetic/product.h"
#include "schedules/emit/operands.h"
#include "schedules/emit/padding.h"
#include "schedules/emit/split_reduction.h"
#include "schedules/forms/direct/direct.h"
#include "schedules/forms/rules_of_thumb.h"
#include "schedules/instructions/words.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr std::array kCopyDecisions{&decision::kCopyFirst, &decision::kCopySecond};

LoopOrder order_of(const Schedule& schedule, const Decision& decision) {
  return static_cast<LoopOrder>(decision.of(schedule));
}

Exprs factors_in(const Nest& nest) {
  const Expr term = nest.reduction().value()[0];
  return is_contraction(nest.value()) ? term->operands : Exprs{term};
}

Nest with_factors(const Nest& nest, const Exprs& factors) {
  const Expr reduction = nest.reduction().value();
  const Expr term = factors.size() == 2 ? with_operands(reduction[0], factors) : factors[0];
  return with_replaced(nest, reduction, reduce(reduction->reducer(), nest.reduced_axes(), term));
}

class DirectForm {
 public:
  DirectForm(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Outline& outline)
      : anatomy_(anatomy), schedule_(schedule), context_(context), outline_(outline), locals_(anatomy.locals) {}

  void add(Nest root) && {
    const Roles roles = roles_of(root, context_);
    Tiling tiling = make_tiling(root, schedule_, context_);
    if (decision::kSkipPadding.of(schedule_) != 0 && can_skip_padding(anatomy_, context_)) {
      root = with_taps_outermost(root, anatomy_.operands[0]);
      tiling.skips_padding = true;
      tiling.share_of_steps = share_on_image(anatomy_.operands[0], context_);
    }
    const Blocks blocks = blocks_of(root, roles, tiling);
    const Exprs item_order = in_order(root.axes, roles, order_of(schedule_, decision::kItemOrder));
    if (anatomy_.producer) prepare_operands_of(*anatomy_.producer);
    if (anatomy_.narrows) {
      const bool copies = kCopyDecisions[1 - position_of_weights(anatomy_.operands, context_)]->of(schedule_) != 0;
      root = with_weights_packed(narrowed(root, anatomy_.operands, tiling.vector_axis, copies, locals_.size()), {},
                                 tiling);
    } else if (!anatomy_.operands.empty()) {
      root = with_operands_rearranged(root, tiling);
    }
    root.axes = in_order(root.axes, roles, order_of(schedule_, decision::kTileOrder));
    if (anatomy_.producer && decision::kUnfused.of(schedule_) != 0) {
      const Blocked blocked = block(run_locals_apart(root), blocks, item_order);
      outline_.run.push_back({blocked.items, {{blocked.nest, tiling}}});
      return;
    }

    std::optional<SplitReduction> split;
    if (decision::kReductionParts.of(schedule_) > 1 && root.reduction() && anatomy_.locals.empty() &&
        !anatomy_.narrows) {
      split = split_reduction(root, decision::kReductionParts.of(schedule_), context_, outline_);
      root = split->partial;
      phase_.items = {split->part};
    }
    const Blocked blocked = block(root, blocks, item_order);
    phase_.items.append_range(blocked.items);
    const Nest last = add_locals(blocked.nest);
    if (anatomy_.operands.empty()) {
      add_pieces(last, schedule_);
    } else if (decision::kCopyOutput.of(schedule_) != 0 &&
               scattered_channels(anatomy_, context_) == tiling.vector_axis) {
      add_with_output_copied(last, tiling);
    } else {
      phase_.nests.push_back({last, tiling});
    }
    outline_.run.push_back(std::move(phase_));
    if (split) add_phase(split->total, make_tiling(split->total, {}, context_));
  }

 private:
  Blocks blocks_of(const Nest& root, const Roles& roles, const Tiling& tiling) const {
    const auto divisible = [&](const Exprs& axes) { return axes_shared_with_locals(axes, root, anatomy_); };
    const std::int64_t batches = decision::kBatchParts.of(schedule_);
    const std::int64_t rows = decision::kRowParts.of(schedule_);
    const std::int64_t columns = decision::kColumnParts.of(schedule_);
    Blocks blocks;
    cut(divisible(roles.batch), batches, tiling, context_, blocks);
    const std::int64_t other_parts = blocks.empty() ? 1 : batches;
    cut(divisible(roles.rows), rows, tiling, context_, blocks, other_parts);
    cut(divisible(roles.columns), columns, tiling, context_, blocks, other_parts);
    if (batches * rows * columns == 1 && is_tiny(context_) && context_.target.threads > 1)
      cut_when_large(divisible(root.axes), root, tiling, context_, blocks);
    return blocks;
  }

  // Returns the reader, with its loads of the locals placed.
  Nest add_locals(const Nest& reader) {
    std::vector<Nest> nests = place_locals(locals_, reader, context_, outline_);
    for (const Nest& nest : std::span(nests).first(nests.size() - 1)) add_local(nest);
    return std::move(nests.back());
  }

  // The epilogue goes with the copy, since its other operands tend to lie as the output does.
  void add_with_output_copied(const Nest& nest, const Tiling& tiling) {
    const Expr reduction = nest.reduction().value();
    Exprs axes = nest.axes;
    std::ranges::stable_sort(axes, std::greater{}, [&](const Expr& axis) {
      return tiling.is_vector_axis(axis) ? -1 : context_.typical_stride(nest.destination()[0], axis);
    });
    Shape room;
    for (const Expr& extent : extents_of(axes))
      room.push_back(extent->contains(Op::kAxis) ? extent->bounds.max : extent);
    // An odd number of vectors keeps the rows that a transposition reads in different sets of the cache.
    room.back() = (ceil_div(room.back()->integer, tiling.lanes) | 1) * tiling.lanes;
    const int buffer = outline_.add_buffer({BufferRole::kScratch, reduction.type(), product(room)});
    const Expr kept = load(reduction.type(), buffer, {flatten_index(axes, room)});
    phase_.nests.push_back({{nest.axes, {{kept, reduction}}}, tiling});
    add_pieces(with_replaced(nest, reduction, kept), {});
  }

  // Each local is then computed once, and whole, in a phase of its own.
  Nest run_locals_apart(const Nest& root) {
    const Nest last = add_locals(root);
    for (const Local& local : locals_) outline_.buffers[local.buffer].role = BufferRole::kTemporary;
    for (const auto& [nest, tiling] : phase_.nests) add_phase(nest, tiling);
    return last;
  }

  void add_phase(const Nest& nest, const Tiling& tiling) {
    constexpr std::int64_t kFewestPointsInItem = 1 << 12;
    const std::int64_t work = context_.typical_count(nest.axes) * context_.typical_count(nest.reduced_axes());
    Blocks blocks;
    cut(nest.axes, std::clamp<std::int64_t>(work / kFewestPointsInItem, 1, 4L * context_.target.threads), tiling,
        context_, blocks);
    const Blocked blocked = block(nest, blocks, nest.axes);
    outline_.run.push_back({blocked.items, {{blocked.nest, tiling}}});
  }

  // Packs constant operands, and copies the others if the schedule says so.
  Nest with_operands_rearranged(const Nest& root, const Tiling& tiling) {
    const bool narrows_weights = context_.arithmetic().narrows_weights_alone() && is_matrix_product(root, context_);
    Exprs factors;
    for (const Operand& operand : anatomy_.operands) {
      if (anatomy_.contracts && context_.is_constant(operand.value) && operand.windows.empty() && !narrows_weights) {
        factors.push_back(pack(operand.value, {}, root, tiling, context_, outline_));
      } else if (kCopyDecisions[factors.size()]->of(schedule_) != 0 && can_copy(operand, anatomy_) &&
                 !(tiling.skips_padding && factors.empty())) {
        const Copy copy = copy_of(operand, tiling.vector_axis, context_, outline_);
        locals_.push_back(copy.local);
        factors.push_back(copy.load);
      } else {
        factors.push_back(operand.value);
      }
    }
    Nest nest = with_factors(root, factors);
    if (!narrows_weights || std::ranges::none_of(factors, std::bind_front(&Context::is_constant, &context_)))
      return nest;
    return with_narrow_weights(nest, context_.arithmetic().weights, tiling, context_, outline_);
  }

  Nest with_weights_packed(const Nest& nest, const Exprs& items, const Tiling& tiling) {
    Exprs factors = factors_in(nest);
    for (Expr& factor : factors) {
      if (outline_.is_constant(factor, context_)) factor = pack(factor, items, nest, tiling, context_, outline_);
    }
    return with_factors(nest, factors);
  }

  // The conversions of its factors join the locals at `position`, or else get phases of their own.
  Nest narrowed(const Nest& nest, const std::vector<Operand>& operands, const Expr& vector_axis, bool copies_rows,
                std::size_t position) {
    auto [product, conversions] = narrow_product(nest, operands, dot_of_points(*anatomy_.instruction), vector_axis,
                                                 copies_rows, context_, outline_);
    const bool reads_locals = !std::ranges::all_of(operands, [&](const Operand& x) { return can_copy(x, anatomy_); });
    for (const std::vector<Local>& locals : conversions) {
      for (const Local& local : locals) converted_.push_back(local.buffer);
      if (decision::kConvertOnce.of(schedule_) != 0 && !reads_locals && !locals.empty()) {
        product = convert_once(locals, product, context_, outline_);
      } else {
        locals_.insert_range(locals_.begin() + static_cast<std::ptrdiff_t>(position), locals);
      }
    }
    return product;
  }

  void prepare_operands_of(const Producer& producer) {
    const auto own_local = [&] { return std::ranges::find(locals_, producer.buffer(), &Local::buffer); };
    if (producer.narrows) {
      const Operand& rows = producer.operands[1 - position_of_weights(producer.operands, context_)];
      const Expr value = narrowed(producer.nest, producer.operands, producer.nest.axes.back(), !rows.windows.empty(),
                                  own_local() - locals_.begin())
                             .value();
      own_local()->value = value;
      return;
    }
    Exprs factors;
    for (const Operand& operand : producer.operands) {
      if (needs_copy(operand, producer.nest, producer.nest.axes.back(), context_)) {
        const Copy copy = copy_of(operand, producer.nest.axes.back(), context_, outline_);
        locals_.insert(own_local(), copy.local);
        factors.push_back(copy.load);
      } else {
        factors.push_back(operand.value);
      }
    }
    own_local()->value = with_factors(producer.nest, factors).value();
  }

  void add_local(const Nest& nest) {
    if (std::ranges::contains(converted_, nest.destination()->id())) {
      phase_.nests.append_range(tiled_conversion(nest, context_));
    } else if (is_contraction(nest.value())) {
      add_producer(canonical(nest, context_));
    } else if (anatomy_.operands.empty()) {
      add_pieces(nest, schedule_);
    } else {
      const int vectors = arithmetic_cost(nest.value()) > 16 ? 1 : 2;
      add_pieces(nest, {.decisions = {{decision::kVectors, vectors}, {decision::kRows, 4}}});
    }
  }

  // Its weights are packed for each work item, so items need not start at a multiple of its tile.
  void add_producer(Nest nest) {
    const std::int64_t rows = decision::kProducerRows.of(schedule_);
    const std::int64_t vectors = decision::kProducerVectors.of(schedule_);
    const Schedule own{.decisions = {{decision::kRows, rows},
                                     {decision::kVectors, vectors},
                                     {decision::kUnroll, usual_unroll(rows * vectors, nest.reduced_axes(), context_)},
                                     {decision::kPrefetch, decision::kPrefetch.of(schedule_)}}};
    const Tiling tiling = make_tiling(nest, own, context_);
    const Exprs order = in_order(nest.axes, roles_of(nest, context_), order_of(schedule_, decision::kProducerOrder));
    if (is_contraction(nest.value())) nest = with_weights_packed(nest, phase_.items, tiling);
    nest.axes = order;
    phase_.nests.push_back({nest, tiling});
  }

  // A nest that is no contraction chooses its own vector axis, piece by piece.
  void add_pieces(const Nest& nest, const Schedule& schedule) {
    for (const Nest& piece : with_pairs_joined(partition(nest, nest.reduction() ? 0 : nest.axes.size(), context_)))
      phase_.nests.push_back({piece, make_tiling(piece, schedule, context_)});
  }

  const Anatomy& anatomy_;
  const Schedule& schedule_;
  const Context& context_;
  Outline& outline_;
  std::vector<Local> locals_;   // The task's, and the copies of operands.
  std::vector<int> converted_;  // The buffers of those that narrow a factor.
  PhaseOutline phase_;
};

}  // namespace

Outline direct_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context, Repairs /*repairs*/) {
  Outline outline{.buffers = anatomy.buffers};
  for (const Nest& root : anatomy.roots) DirectForm(anatomy, schedule, context, outline).add(root);
  return outline;
}

}  // namespace tilewright
