// How one nest runs: which axis fills the vectors, and how many points a register tile holds.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "graph/schedule.h"
#include "schedules/analysis/nest.h"
#include "schedules/space/decisions.h"

namespace tilewright {

// A contraction's axes, by which factor has them. The weights are its constant factor, or else its second.
// Any other nest has only rows.
struct Roles {
  Exprs batch;    // Both factors.
  Exprs rows;     // Not the weights.
  Exprs columns;  // Only the weights.
  Exprs reduced;
};

Roles roles_of(const Nest& nest, const Context& context);
Exprs in_order(Exprs axes, const Roles& roles, LoopOrder order);

// A form's own way to multiply out the innermost axis of a contraction's sum, which must be short and of fixed length.
struct Regrouping {
  // What to add to an accumulator, given each factor at every step.
  Exprs (*terms)(const Exprs& first, const Exprs& second);
  double multiplications_per_step;
};

struct Tiling {
  Expr vector_axis;  // One of the nest's, or the innermost of its reduction. Zero if there are none.
  std::int64_t lanes = 1;
  std::map<std::string, std::int64_t> points;  // Along each axis, where that is not 1.
  // The vector axis, and any other whose points are whole vectors of the same factor.
  std::set<std::string> vector_axes;
  std::int64_t unroll = 1;
  std::int64_t strip = 0;
  std::int64_t chunks = 1;
  bool prefetch = false;
  bool prefetch_data = false;
  bool skips_padding = false;      // See schedules/emit/padding.h.
  double share_of_steps = 1;       // That are not skipped.
  bool in_tile_registers = false;  // See schedules/instructions/tile_products.h.
  std::optional<Regrouping> regrouping;

  std::int64_t points_along(const Expr& axis) const;
  bool holds_vectors(const Expr& axis) const { return vector_axes.contains(axis->name); }
  bool is_vector_axis(const Expr& axis) const { return axis->name == vector_axis->name; }
};

// The axes worth filling vectors from, cheapest first.
Exprs vector_axis_candidates(const Nest& nest, const Context& context);

// The value of `vector.axis` that names an axis, and back.
std::int64_t vector_axis_number(const Nest& nest, const Expr& axis);
Expr vector_axis_of(const Nest& nest, const Schedule& schedule, const Context& context);

// Decisions that the nest is too small for are cut down to fit.
Tiling make_tiling(const Nest& nest, const Schedule& schedule, const Context& context);

// The lengths that the last tile along an open axis has bodies for, shortest first. It takes the first that covers it.
std::vector<std::int64_t> tail_lengths(const Nest& nest, const Expr& axis, const Tiling& tiling,
                                       const Context& context);

// How many steps of its sum a tile of this many vectors should take in one turn of the loop.
std::int64_t usual_unroll(std::int64_t accumulators, const Exprs& reduced, const Context& context);

}  // namespace tilewright
