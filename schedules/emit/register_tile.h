// The micro-kernel of one register tile: its accumulators, its reduction loops and its stores.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "ir/kernel.h"
#include "schedules/emit/outline.h"
#include "schedules/instructions/tile_products.h"
#include "target/instructions.h"

namespace tilewright {

// The part of an axis that a tile covers.
struct Span {
  Expr axis;
  Expr tile;  // Its number along the axis.
  Expr origin;
  std::int64_t count = 1;
  bool is_ragged = false;  // Some of the points may lie past the end of the axis.
};

// Where a tile stands in a reduction that is done in several chunks.
struct Chunk {
  Expr number;  // Zero if the reduction is done at once.
  Expr slot;    // The tile's own among those that hold partial sums.
};

// How many chunks the nest's reduction is really done in: they are equal, and cut its outermost axis.
std::int64_t chunk_count(const TiledNest& tiled);

class RegisterTile {
 public:
  // `slots` tiles may hold partial sums at one time, in a buffer that is added to `buffers` if it is needed.
  RegisterTile(const TiledNest& tiled, std::int64_t slots, const Context& context, std::vector<Buffer>& buffers);

  Statements body(const std::vector<Span>& spans, const Chunk& chunk);

 private:
  // One vector's worth of points.
  struct Element {
    Bindings at;
    std::int64_t lanes = 1;
    bool is_masked = false;
    Expr position;  // Among the tile's elements.
  };

  // The nest's expressions with guarded reads. The masked ones also keep their lanes below the size `limit`.
  struct Reads {
    Expr term;
    Exprs writes;  // The offset, the value and the guard of each. The reduction is the variable `total`.
  };

  const Reads& reads(bool is_masked);
  std::vector<Element> elements_along(const Span& span, const std::optional<Expr>& rolled) const;
  std::vector<Element> elements(const Span* rolled_span = nullptr, const Expr& row = 0) const;
  Expr accumulator(const Element& element) const;

  Statements body_in_tile_registers(const TileProducts& products);
  Statements centre_bytes();
  Statements use_matrix_blocks();
  void reduce(std::size_t level, Bindings step, Statements& out);
  void reduce_unless_padding(std::size_t level, const Bindings& step, Statements& out);
  void reduce_range(std::size_t level, const Expr& begin, const Expr& length, Bindings step, Statements& out);
  void loop(const Expr& iteration, const Expr& steps_in_each, Statements body, Statements& out);
  bool is_depthwise() const;
  void reduce_along_lanes(Bindings step, Statements& out);
  void reduce_regrouped(Bindings step, Statements& out);
  void update(const Bindings& step, bool masks_lanes, Statements& out);
  void prefetch(const Bindings& step, std::int64_t steps, Statements& out);

  Statements prefetch_data() const;

  Expr steps_below(std::size_t level) const;
  void sum_in_blocks(const Expr& steps, const std::function<void()>& reduce, Statements& out);
  Expr total_of_blocks(std::size_t sum);

  std::int64_t points() const;
  Expr partial_sum(const Element& element);
  Statements save_partial_sums();
  Statements finish();
  void store(const Element& element, const Expr& total, Statements& out);

  const Nest& nest_;
  const Tiling& tiling_;
  const Context& context_;
  std::vector<Buffer>& buffers_;
  std::int64_t slots_;
  std::optional<Expr> reduction_;
  Exprs reduced_;
  bool reduces_along_lanes_;
  const Instruction* instruction_ = nullptr;  // If the reduction's term is a dot product.
  std::optional<TileProducts> tile_products_;
  std::array<std::optional<Reads>, 2> reads_;
  std::optional<int> partial_sums_;
  std::optional<int> totals_of_blocks_;

  // Of the body being written.
  std::vector<Span> spans_;
  Chunk chunk_;
  std::vector<Element> elements_;
  Exprs sums_;         // What the loops add to: the elements' accumulators and those that correct them, or else blocks.
  Expr is_in_blocks_;  // Whether the sum is long enough for that.
  std::array<Exprs, 2> terms_;  // Each sum's term, and the same for a masked last vector.
};

}  // namespace tilewright
