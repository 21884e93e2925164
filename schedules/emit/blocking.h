// Cuts a nest into work items, and works out what each item needs of the stages that it computes for itself.
#pragma once

#include <cstdint>
#include <vector>

#include "schedules/emit/outline.h"

namespace tilewright {

// Points along each axis in one work item. An axis that is not listed stays whole.
using Blocks = std::map<std::string, Expr>;

// Cuts the outermost axes first, into about `parts` blocks of whole register tiles. Blocks need not divide an axis.
// Other axes have been cut into `other_parts` already.
void cut(const Exprs& axes, std::int64_t parts, const Tiling& tiling, const Context& context, Blocks& blocks,
         std::int64_t other_parts = 1);

// For a nest that is too small to share at its typical sizes. If open ones turn out far larger, it still gets many
// items.
void cut_when_large(const Exprs& axes, const Nest& nest, const Tiling& tiling, const Context& context, Blocks& blocks);

struct Blocked {
  Exprs items;
  Nest nest;  // One item's part. Its axes keep their names.
};

//   for i < 100: y[i]      for i_item < 3:
//                            for i < min(48, 100 - 48 * i_item): y[48 * i_item + i]
Blocked block(const Nest& nest, const Blocks& blocks, const Exprs& item_order);

// A tensor that lives in a work item's scratch memory. Until it is placed, its loads take one index for each axis.
struct Local {
  int buffer = 0;
  Exprs axes;  // Zero stands for an extent of 1.
  Expr value;
  std::vector<std::size_t> storage_order;  // Positions in `axes`, outermost first.
  bool is_read_past_edges = false;         // Under a select, as a padded window reads.
  std::optional<Expr> border;              // What is stored past the edges, so that readers need no select.
  // A work item's step. Rows that the step before has computed stay, in a ring.
  std::optional<Expr> slides_with;
};

// The nests that compute as much of each local as its readers load, and then `last`. Locals come producers first.
std::vector<Nest> place_locals(const std::vector<Local>& locals, Nest last, const Context& context, Outline& outline);

}  // namespace tilewright
