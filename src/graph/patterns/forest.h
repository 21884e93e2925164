// The task of a tree ensemble: every row walks down every tree, and the leaves that it reaches are combined.
//
// Every kind of test has become one, `threshold < key`, between unsigned words as wide as the features. A feature's key
// has the order of its value. NaN has the highest key, and where a node sends it the other way, it tests a second key
// of the feature, in which NaN is the lowest. A row's last key is zero, and leaves test that one.
//
// A node is two words. The first is its threshold. The second has the position of its key in the lower half, and in the
// upper half how far ahead its first child is. The second child follows that one, and is taken if the test holds.
// A leaf is a node whose child is itself, with its value in place of a threshold. Trees lie one after another in the
// order of their roots, and nodes may share their children.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/task.h"

namespace tilewright {

struct Forest {
  // The task's inputs: [row, feature], [node, word], int32 [group, tree], and for leaves of several values
  // [leaf, value]. A leaf's node then holds its row in that table, whose rows may end in padding.
  enum Input : std::uint8_t { kExamples, kNodes, kRoots, kLeaves };

  TensorType examples;        // float32 or float64, as the leaves' values are.
  std::int64_t features = 0;  // Later ones are never tested.
  std::int64_t keys_per_feature = 1;
  std::int64_t nodes = 0;
  std::int64_t groups = 1;  // Each has outputs of its own, as the classes of a boosted model do.
  std::int64_t trees = 1;   // In each group.
  std::int64_t depth = 0;   // No walk takes more steps.
  std::int64_t values = 1;  // Of a leaf.
  Shape leaf_table;
  Reducer reducer = Reducer::kSum;

  const Expr& rows() const { return examples.shape[0]; }
  DType word() const { return examples.element == DType::kFloat32 ? DType::kUInt32 : DType::kUInt64; }
  Expr sign_bit() const;
  std::int64_t keys() const { return keys_per_feature * features + 1; }
  std::int64_t outputs() const { return groups * values; }

  // The key of a feature's value: its first, or its second.
  Expr key_of(const Expr& value, std::int64_t which) const;
  Expr value_of(const Expr& key) const;
  // The halves of a node's second word.
  Expr key_position(const Expr& link) const;
  Expr distance_to_child(const Expr& link) const;
};

// A stage for the keys, one for each step of the walks, and one for the output, which is [row, group and value].
Task task_of(const Forest& forest);
std::optional<Forest> forest_in(const Task& task);

}  // namespace tilewright
