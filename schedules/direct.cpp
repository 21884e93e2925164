#include <algorithm>

#include "ir/algebra.h"
#include "schedules/forms.h"
#include "schedules/operands.h"

namespace tilewright {
namespace {

constexpr std::array kCopyDecisions{decision::kCopyFirst, decision::kCopySecond};

LoopOrder order_of(const Schedule& schedule, const char* decision) {
  return static_cast<LoopOrder>(schedule.get(decision));
}

// A nest that is no contraction chooses its own vector axis, piece by piece.
void add_pieces(const Nest& nest, const Schedule& schedule, const Context& context, Pass& pass) {
  for (const Nest& piece : partition(nest, nest.reduction() ? 0 : nest.axes.size(), context)) {
    pass.nests.push_back({piece, make_tiling(piece, schedule, context)});
  }
}

// Packs constant operands, and copies the others if the schedule says so.
std::vector<Local> rearrange_operands(Nest& root, const Tiling& tiling, const Anatomy& anatomy,
                                      const Schedule& schedule, const Context& context, Outline& outline) {
  std::vector<Local> copies;
  Exprs operands;
  for (const Operand& operand : anatomy.operands) {
    const bool copied = schedule.get(kCopyDecisions[operands.size()]) != 0 && reads_memory(operand.value);
    if (anatomy.contracts && context.is_constant(operand.value) && operand.windows.empty()) {
      operands.push_back(pack(operand.value, root, tiling, context, outline));
    } else if (copied) {
      const Copy copy = copy_of(operand, tiling.vector_axis, context, outline);
      copies.push_back(copy.local);
      operands.push_back(copy.load);
    } else {
      operands.push_back(operand.value);
    }
  }
  const Expr reduction = root.reduction().value();
  const Expr term = anatomy.contracts ? with_operands(reduction[0], operands) : operands[0];
  root = with_replaced(root, reduction, reduce(reduction->reducer(), root.reduced_axes(), term));
  return copies;
}

// Cutting any other axis would make every item compute the same statistics of its rows again.
Exprs axes_shared_with_locals(Exprs axes, const Nest& root, const Anatomy& anatomy) {
  for (const Expr& load : root.loads()) {
    if (std::ranges::contains(anatomy.locals, load->id(), &Local::buffer)) {
      std::erase_if(axes, [&](const Expr& axis) { return !depends_on(load, axis); });
    }
  }
  return axes;
}

Pass direct_pass(Nest root, const Anatomy& anatomy, const Schedule& schedule, const Context& context,
                 Outline& outline) {
  const Roles roles = roles_of(root, context);
  const Tiling tiling = make_tiling(root, schedule, context);
  Blocks blocks;
  cut(roles.batch, schedule.get(decision::kBatchParts, 1), tiling, context, blocks);
  cut(axes_shared_with_locals(roles.rows, root, anatomy), schedule.get(decision::kRowParts, 1), tiling, context,
      blocks);
  cut(roles.columns, schedule.get(decision::kColumnParts, 1), tiling, context, blocks);

  const Exprs item_order = in_order(root.axes, roles, order_of(schedule, decision::kItemOrder));
  const std::vector<Local> locals =
      anatomy.operands.empty() ? anatomy.locals : rearrange_operands(root, tiling, anatomy, schedule, context, outline);
  root.axes = in_order(root.axes, roles, order_of(schedule, decision::kTileOrder));
  const Blocked blocked = block(root, blocks, item_order);

  Pass pass{.items = blocked.items};
  const std::vector<Nest> nests = place_locals(locals, blocked.nest, outline);
  const Schedule for_copies{.decisions = {{decision::kVectors, 2}}};
  for (const Nest& nest : std::span(nests).first(locals.size())) {
    add_pieces(nest, anatomy.operands.empty() ? schedule : for_copies, context, pass);
  }
  if (anatomy.operands.empty()) {
    add_pieces(nests.back(), schedule, context, pass);
  } else {
    pass.nests.push_back({nests.back(), tiling});
  }
  return pass;
}

}  // namespace

Outline direct_outline(const Anatomy& anatomy, const Schedule& schedule, const Context& context) {
  Outline outline{.buffers = anatomy.buffers};
  for (const Nest& root : anatomy.roots) outline.run.push_back(direct_pass(root, anatomy, schedule, context, outline));
  return outline;
}

}  // namespace tilewright
