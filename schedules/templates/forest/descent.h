// The two ways in which a forest's kernel finds the leaves that rows reach. Both give the leaves' first words.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/patterns/forest.h"
#include "schedules/templates/writer.h"

namespace tilewright {

// A row on its way down a tree.
struct Walker {
  Expr keys;  // Where the row's keys start in their buffer.
  Expr tree;  // Counted over all groups.
};

// Follows each walker's own path in scalar registers, without branches. The walkers take their steps side by side to
// hide the latency of the loads, until the last has found a leaf.
Exprs walk(const Forest& forest, int keys, const std::vector<Walker>& walkers, KernelWriter& out);

// Tests every node of a tree in turn, with rows across the lanes, and moves on the rows that are at that node. It needs
// no gathers, so for a small tree it is faster than walking.
class Sweep {
 public:
  static bool can_serve(const Forest& forest);

  // Adds the phase that lists each tree's inner nodes. Keys lie as [key, row] for a tile of `vectors` vectors of rows.
  Sweep(const Forest& forest, std::int64_t vectors, std::int64_t lanes, KernelWriter& out);

  // As sweeps compare it, since vector instructions before AVX-512 compare only signed numbers.
  Expr stored(const Expr& key) const;
  // A vector for each of the tile's, whose keys start at `first`.
  Exprs leaves(const Expr& tree, int keys, const Expr& first, KernelWriter& out) const;

 private:
  enum Field : std::uint8_t { kLabel, kKeys, kThreshold, kLow, kHigh, kFields };

  Expr label_of(const Expr& node, const KernelWriter& out) const;

  const Forest& forest_;
  std::int64_t vectors_;
  std::int64_t lanes_;
  int tests_;
  int starts_;
};

}  // namespace tilewright
