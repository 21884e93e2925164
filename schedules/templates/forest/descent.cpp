#include "schedules/templates/forest/descent.h"

#include <bit>
#include <ranges>

namespace tilewright {
namespace {

Expr as_index(const Expr& value) { return cast(DType::kInt64, value); }

Expr as_signed(const Expr& word) {
  return bitcast(word.type() == DType::kUInt32 ? DType::kInt32 : DType::kInt64, word);
}

Expr root_of(const Expr& tree, const KernelWriter& out) { return as_index(out.at(Forest::kRoots, tree)); }
Expr threshold_of(const Expr& node, const KernelWriter& out) { return out.at(Forest::kNodes, 2 * node); }
Expr link_of(const Expr& node, const KernelWriter& out) { return out.at(Forest::kNodes, 2 * node + 1); }

}  // namespace

Exprs walk(const Forest& forest, int keys, const std::vector<Walker>& walkers, KernelWriter& out) {
  // A load of half a word costs less than a shift or a mask.
  const DType half = forest.word() == DType::kUInt32 ? DType::kUInt16 : DType::kUInt32;
  Exprs nodes;
  for (const Walker& walker : walkers) nodes.push_back(out.let("node", root_of(walker.tree, out)));
  // Returns zero if all the walkers were at leaves.
  const auto step = [&] {
    const Expr moves = out.let("moves", 0);
    for (const auto& [walker, node] : std::views::zip(walkers, nodes)) {
      const Expr key = out.at(keys, walker.keys + as_index(read(half, Forest::kNodes, 4 * node + 2, true)));
      const Expr distance = out.let("distance", as_index(read(half, Forest::kNodes, 4 * node + 3, true)));
      out.set(node, node + distance + as_index(threshold_of(node, out) < key));
      out.set(moves, moves || distance);
    }
    return moves;
  };
  // In trees that are nearly full, some walker takes every step.
  if (forest.depth <= std::bit_width<std::uint64_t>(forest.nodes / (forest.groups * forest.trees))) {
    out.loop("step", forest.depth, [&](const Expr&) { step(); });
  } else {
    const Expr is_moving = out.let("is_moving", true);
    out.loop("step", forest.depth,
             [&](const Expr&) { out.when(is_moving, [&] { out.set(is_moving, ne(step(), 0)); }); });
  }
  for (Expr& node : nodes) node = threshold_of(node, out);
  return nodes;
}

// An inner node's label is a negative NaN, so that it differs from every leaf's word.
bool Sweep::can_serve(const Forest& forest) { return forest.nodes <= 1 << 22; }

Expr Sweep::label_of(const Expr& node, const KernelWriter& out) const {
  return select(eq(forest_.distance_to_child(link_of(node, out)), 0), threshold_of(node, out),
                !cast(forest_.word(), node));
}

Sweep::Sweep(const Forest& forest, std::int64_t vectors, std::int64_t lanes, KernelWriter& out)
    : forest_(forest),
      vectors_(vectors),
      lanes_(lanes),
      tests_(out.add_buffer(BufferRole::kPacked, forest.word(), kFields * forest.nodes)),
      starts_(out.add_buffer(BufferRole::kPacked, DType::kInt64, forest.groups * forest.trees + 1)) {
  const std::int64_t trees = forest.groups * forest.trees;
  out.prepare(1, [&](const Expr&) {
    const Expr count = out.let("count", 0);
    out.loop("tree", trees, [&](const Expr& tree) {
      const Expr next = min(tree + 1, trees - 1);
      const Expr end = select(tree < next, root_of(next, out), forest.nodes);
      out.store(starts_, tree, count);
      out.loop("node", root_of(tree, out), end, forest.nodes, [&](const Expr& node) {
        const Expr distance = forest.distance_to_child(link_of(node, out));
        out.when(ne(distance, 0), [&] {
          const Exprs fields{
              label_of(node, out), cast(forest.word(), forest.key_position(link_of(node, out)) * vectors * lanes),
              stored(threshold_of(node, out)), label_of(node + distance, out), label_of(node + distance + 1, out)};
          for (const auto [field, value] : std::views::enumerate(fields))
            out.store(tests_, int{kFields} * count + field, value);
          out.set(count, count + 1);
        });
      });
    });
    out.store(starts_, trees, count);
  });
}

Expr Sweep::stored(const Expr& key) const { return binary(Op::kXor, key, forest_.sign_bit()); }

Exprs Sweep::leaves(const Expr& tree, int keys, const Expr& first, KernelWriter& out) const {
  Exprs labels;
  while (std::ssize(labels) < vectors_) labels.push_back(out.let("label", label_of(root_of(tree, out), out), lanes_));
  out.loop("test", out.at(starts_, tree), out.at(starts_, tree + 1), forest_.nodes, [&](const Expr& test) {
    const auto field = [&](int which) { return out.at(tests_, int{kFields} * test + which); };
    for (const auto [vector, label] : std::views::enumerate(labels)) {
      const Expr key = out.at(keys, first + as_index(field(kKeys)) + vector * lanes_ + lane(static_cast<int>(lanes_)));
      const Expr child = select(as_signed(field(kThreshold)) < as_signed(key), field(kHigh), field(kLow));
      out.set(label, select(eq(label, field(kLabel)), child, label));
    }
  });
  return labels;
}

}  // namespace tilewright
