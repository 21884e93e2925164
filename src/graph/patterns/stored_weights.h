// Weights in the form in which a model stores them, told from the formula that makes floats of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "graph/graph.h"

namespace tilewright {

// Either floats of 16 or 32 bits, or (code - zero) * scale, or codebook[code] * scale. Each part is a formula of
// constants, in the narrowest type that holds it.
struct StoredWeights {
  Expr number;                  // The float, or the code as an int32.
  int bits = 0;                 // Of a code: 2, 4 or 8. None for floats.
  std::optional<int> codebook;  // A tensor of sixteen floats.
  Expr zero = 0.0F;             // This and the scale are the same throughout a block.
  Expr scale = 1.0F;
  std::int64_t block = 0;  // In steps of the sum.

  Expr value() const;
  // Whether the two can be packed side by side.
  bool has_format_of(const StoredWeights& other) const;
  StoredWeights with_parts(const std::function<Expr(const Expr&)>& change) const;
};

// `step` is the axis of the sum, and has a constant extent.
std::optional<StoredWeights> stored_weights_in(const Expr& value, const Expr& step);

// Says which tensors may hold weights.
using IsWeight = std::function<bool(int tensor)>;

// A matrix product, sum(step, rows * weights). In a mixture of experts, each row chooses one of several matrices.
struct PackedProduct {
  Expr reduction;
  Expr step;
  Expr column;  // The output's axis that the weights have. Its other axes are rows.
  Expr rows;
  StoredWeights weights;  // Over `matrix`, `column` and `step`.
  Expr matrix = 0;        // An axis that stands for `choice`.
  Expr choice = 0;        // A checked index.

  bool has_experts() const { return !matrix.is(0); }
  Expr rebuilt() const;  // The reduction, with the weights as they are now.
};

std::optional<PackedProduct> packed_product_in(const Expr& body, const IsWeight& is_weight);
// These take the weights that are marked as packed.
std::optional<PackedProduct> packed_product_in(const Expr& body, const Graph& graph);
std::optional<PackedProduct> packed_product_in(const Task& task);

// One row of a table for each index, as an embedding is read. It is a product's column, if the two are tied.
struct PackedLookup {
  Expr step;  // The output's last axis.
  Expr column;
  Expr choice;            // The checked index for which `column` stands.
  StoredWeights weights;  // Over `column` and `step`.

  Expr rebuilt(DType type) const;
};

std::optional<PackedLookup> packed_lookup_in(const Stage& stage, const IsWeight& is_weight);
std::optional<PackedLookup> packed_lookup_in(const Task& task);

}  // namespace tilewright
