// Where a formula turns the last bits of a float into another answer: at a step (a comparison, a cast to an integer,
// rounding), or at the end of a domain (a root, a logarithm, a divisor). Both are called edges here.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "graph/graph.h"

namespace tilewright {

class EdgeFinder {
 public:
  explicit EdgeFinder(const Graph& graph) : graph_(graph) {}

  // The parts of a stage's body that meet an edge. Stages must come in program order.
  Exprs values_at_edges(TensorId output, const Expr& body);

 private:
  // What a value's form says of its distance from zero, whatever the errors in its operands. In rising order.
  enum class Clearance : std::uint8_t {
    kNone,
    kSquares,      // A sum of squares. Its root is a length, which moves no further than its terms do.
    kPlusEpsilon,  // That and something positive, as a normalisation divides by.
    kPositive,     // Positive constants and exponentials, whose errors shrink with them.
  };

  Exprs operands_at_edge(const Expr& operation);
  Clearance clearance_of(const Expr& value);
  Clearance derive_clearance(const Expr& value);

  const Graph& graph_;
  std::unordered_map<TensorId, Clearance> of_tensors_;
  std::unordered_map<Expr, Clearance> of_values_;
};

}  // namespace tilewright
