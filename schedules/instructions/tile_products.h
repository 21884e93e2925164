// A register tile of up to 32 rows and 32 columns, multiplied in AMX's tile registers:
//
//   tile0 .. tile3 = 0
//   for every 16 words of the sum:
//     tile4, tile5 = 16 rows each of the first factor       from its copy, which has those words side by side
//     tile6, tile7 = 16 columns each of the second          from a panel, as vectors would read it
//     tile0 += tile4 x tile6,  tile1 += tile4 x tile7,  ...
//   store tile0 .. tile3, for the usual epilogue to read
//
// The words are those of the vector instruction for the same types, which takes over for any nest that does not fit.
// Tiles always have their full size. The sum is padded with zeros for that. Rows and columns past the end are read
// from spare room in the kernel's own buffers, and affect only sums that are never used.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "schedules/emit/outline.h"

namespace tilewright {

// Whether the task's arithmetic has tile registers, and a product is large enough to gain from them. It may be of
// floats, or of words already.
bool suits_tile_registers(const Nest& nest, const Context& context);

// Lengthens one axis of a sum of words to whole tiles: the one that grows least.
class PaddedSum {
 public:
  PaddedSum(const Exprs& steps, const Expr& first_words);

  const Exprs& steps() const { return steps_; }
  const Expr& padded_axis() const { return padded_; }
  Expr with_zeros(const Expr& words) const;

 private:
  Exprs steps_;
  Expr unpadded_;
  Expr padded_;
};

class TileProducts {
 public:
  // Appends what should be fetched ahead at one step of the sum.
  using Prefetcher = std::function<void(const Bindings& step, Statements& out)>;

  // Nothing if the factors do not lie in memory as tiles. Otherwise it adds the room that it needs to `buffers`.
  static std::optional<TileProducts> of(const TiledNest& tiled, const Context& context, std::vector<Buffer>& buffers);

  // The nest's axis along which a tile's rows lie.
  const Expr& row_axis() const { return row_axis_; }
  // `vectors` are the places of the register tile's vectors of sums, for each point of the axis `row`.
  Statements multiply(const std::vector<Bindings>& vectors, const Expr& row, const Prefetcher& prefetch) const;
  // Where that leaves a sum.
  Expr sum(std::size_t vector, const Expr& row, const Expr& lane) const;

 private:
  Expr term_;
  Exprs steps_;
  Expr tiled_step_;
  Expr row_axis_;
  std::array<Expr, 2> strides_;  // From one row of a tile to the next, in each factor.
  int sums_ = 0;
};

}  // namespace tilewright
