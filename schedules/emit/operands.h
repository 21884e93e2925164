// Packs operands in the order that a register tile reads them: constants at build time, others in each work item.
#pragma once

#include "schedules/analysis/anatomy.h"

namespace tilewright {

Exprs axes_used_by(Exprs axes, const Expr& value);

// Panels of a constant: for each register tile, its values for every step of the reduction, padded to the full tile.
struct Panels {
  // `tiled` are the nest's axes that the constant has, and `steps` the axes within a panel.
  Panels(const Exprs& tiled, const Exprs& steps, const Tiling& tiling);

  // Adds the phase that fills `buffer`. Each write names an element by `offset` and gives its value, over the same
  // axes.
  void fill(const std::vector<Write>& writes, const Context& context, Outline& outline) const;

  Expr offset;
  Expr elements;

 private:
  Exprs axes_;  // Of the packed tensor.
  Bindings unpacked_;
  Expr is_real_ = true;
};

// The load that replaces a constant operand of `nest`, which may be the part of a work item that `items` number.
Expr pack(const Expr& constant, const Exprs& items, const Nest& nest, const Tiling& tiling, const Context& context,
          Outline& outline);

// The load that replaces a constant over these axes, which is then computed only once, at build time.
Expr tabulate(const Expr& constant, const Exprs& axes, const Context& context, Outline& outline);

struct Copy {
  Local local;
  Expr load;  // Replaces the operand.
};

// Whether reading an operand where it lies would guard, gather or compute its elements again for each use.
bool needs_copy(const Operand& operand, const Nest& nest, const Expr& vector_axis, const Context& context);
bool is_strided(const Operand& operand, const Expr& vector_axis, const Context& context);
// The axis of a reduction's channels, if its operands have them side by side or can be copied so, and its output not.
std::optional<Expr> scattered_channels(const Anatomy& anatomy, const Context& context);
// False for what the work item computes itself, which is already in its scratch memory.
bool can_copy(const Operand& operand, const Anatomy& anatomy);

// The copy holds the padding, holds overlapping windows once, and has `vector_axis` innermost.
Copy copy_of(const Operand& operand, const Expr& vector_axis, const Context& context, Outline& outline);

}  // namespace tilewright
