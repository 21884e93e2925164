// A tree ensemble as its node's attributes give it, checked, and with ONNX's seven tests reduced to three.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

struct Ensemble {
  enum class Test : std::uint8_t { kAtMost, kBelow, kMember, kLeaf };

  struct Vote {
    std::int64_t target = 0;
    double weight = 0;
  };

  struct Fork {
    Test test = Test::kLeaf;
    bool holds_for_nan = false;
    int feature = 0;
    int if_true = 0;
    int if_false = 0;
    int first = 0;  // Of a leaf's votes, or of the operands: one threshold, or the members of a set. None is NaN.
    int count = 0;
  };

  std::vector<Fork> forks;  // Leaves too.
  std::vector<double> operands;
  std::vector<Vote> votes;
  std::vector<std::vector<int>> trees;  // The forks of each, with children before parents. Forks may share children.
  std::int64_t targets = 0;
  bool has_doubles = false;

  std::span<const double> operands_of(const Fork& fork) const {
    return std::span(operands).subspan(fork.first, fork.count);
  }
  std::span<const Vote> votes_of(const Fork& leaf) const { return std::span(votes).subspan(leaf.first, leaf.count); }
};

// Of an ensemble's nodes, counting those that trees share anew for each, and of the numbers in its leaves.
inline constexpr std::int64_t kLargestEnsemble = 1 << 27;

// Of TreeEnsembleRegressor, whose votes are in the attributes 'target_*', or TreeEnsembleClassifier, with 'class_*'.
Ensemble ensemble_with_ids(const Node& node, const std::string& prefix, std::int64_t targets);
// Of TreeEnsemble.
Ensemble ensemble_with_positions(const Node& node);

// The list of floats of this name, or the tensor in NAME_as_tensor.
std::vector<double> reals_in_either_form(const Node& node, const std::string& name);

}  // namespace tilewright::frontend
