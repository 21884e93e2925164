// How tensors of varying size reach an accelerator, whose programs have fixed sizes.
//
// A *row* of a tensor is one index of all its open axes together, in row-major order: a box of [boxes,256,14,14], or a
// token of [batch,tokens,768]. A *chunk* is a fixed number of consecutive rows. It has the tensor's rank, with the rows
// along the last open axis and an extent of 1 for the other open axes, as in [1,64,768]. A stage that makes each row
// from the same row of its inputs can run chunk by chunk. A tensor of fixed size is one row and one chunk.
#pragma once

#include <optional>
#include <unordered_map>

#include "accelerator/emulator/hardware.h"
#include "graph/graph.h"

namespace tilewright::accelerator {

// The product of the open extents.
Expr rows_of(const Shape& shape);

class Chunking {
 public:
  // An element of a tensor, by its chunk and its indices in that.
  struct Location {
    Expr chunk;
    Exprs indices;
  };

  // Chunks of one row.
  Chunking() = default;
  // Chooses a chunk's rows from the work that the graph does on them. Tensors with equal rows get equal chunks.
  Chunking(const Graph& graph, const SizeValues& typical, const emulator::Hardware& hardware);

  // These take the shape of a whole tensor.
  std::int64_t chunk_rows(const Shape& shape) const;
  Expr chunk_count(const Shape& shape) const { return ceil_div(rows_of(shape), chunk_rows(shape)); }
  Shape chunk_shape(const Shape& shape) const;
  Location locate(const Shape& shape, const Exprs& indices) const;
  // The inverse of `locate`, and the condition that the element exists, since the last chunk may not be full.
  std::pair<Exprs, Expr> indices_at(const Shape& shape, const Location& location) const;

  // A Compute step's body for one chunk, in terms of its inputs' chunks. Nothing if its rows are not independent.
  std::optional<Expr> chunk_body(const Graph& graph, const Step& step) const;

 private:
  std::unordered_map<Expr, std::int64_t> chunk_rows_;  // By `rows_of`.
};

// A size that `typical` lacks counts as 1.
std::int64_t typical_value(const Expr& size, const SizeValues& typical);

}  // namespace tilewright::accelerator
