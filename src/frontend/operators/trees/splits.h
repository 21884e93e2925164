// One tree of an ensemble in the terms of graph/patterns/forest.h, where every test compares a key with a threshold.
//
// Equal subtrees become one. That undoes what converters do to a categorical split, which they write as a chain of
// tests for equality, each with a copy of the same subtree. The chain then becomes a binary search in the set.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "frontend/operators/trees/ensemble.h"

namespace tilewright::frontend {

struct Split {
  static constexpr int kNone = -1;

  std::uint64_t threshold = 0;  // Or a leaf's word.
  int feature = kNone;
  int key = 0;  // Which of the feature's.
  int low = 0;  // The child for keys up to the threshold.
  int high = 0;

  bool is_leaf() const { return feature == kNone; }
  bool operator==(const Split&) const = default;
};

using LeafWords = std::function<std::uint64_t(std::span<const Ensemble::Vote>)>;

// Children come before their parents, and the root is last. `real` is the type of the features.
std::vector<Split> splits_of(const Ensemble& ensemble, std::span<const int> tree, DType real, const LeafWords& word_of);

// The bits of a number in float32 or float64.
std::uint64_t bits_of(DType real, double number);

}  // namespace tilewright::frontend
