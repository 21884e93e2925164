// How packed weights lie in a library. The layout follows from the weights' format and the target's vectors, and from
// no schedule or size, so one copy serves every kernel.
//
// A panel is two vectors of columns, with all the steps of their sums in order: a kernel reads it as one stream. Codes
// fill 32-bit words, one word for each column, so that one shift and one mask give four neighbouring steps as bytes:
//
//   4 bits:  byte j of a word holds the steps j and j + 4, in its low and its high half
//
// Blocks are padded to a multiple of 16 steps. A *position* counts those padded steps. Scales and zero points have
// streams of their own, in the model's own types.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/patterns/stored_weights.h"
#include "schedules/templates/writer.h"
#include "support/arithmetic.h"

namespace tilewright {

inline constexpr std::int64_t kPanelVectors = 2;
inline constexpr std::int64_t kBlockMultiple = 16;

class PanelFormat {
 public:
  // Floats are narrowed as the task's arithmetic says. `matrix` is an axis, or zero.
  PanelFormat(StoredWeights weights, Expr matrix, Expr column, Expr step, const Context& context);

  // Adds the buffers, and the phase that fills them. The functions that read them need this first.
  void pack(KernelWriter& out);

  int bits() const { return bits_; }  // Of a code. None for floats.
  bool has_codebook() const { return weights_.codebook.has_value(); }
  std::int64_t lanes() const { return lanes_; }
  std::int64_t width() const { return kPanelVectors * lanes_; }
  std::int64_t panels() const { return ceil_div(columns(), width()); }  // Of one matrix.
  std::int64_t columns() const { return extent_of(column_)->integer; }
  std::int64_t padded_block() const { return padded_block_; }
  std::int64_t positions() const { return blocks_ * padded_block_; }
  double bytes() const;

  // The step of the sum at a position, and whether there is one.
  Expr step_at(const Expr& position) const;
  Expr has_step_at(const Expr& position) const;
  Expr position_of(const Expr& step) const;

  // One column of a panel, or a vector of them. The panels of all matrices are numbered in one sequence.
  struct Place {
    const KernelWriter& in;
    Expr panel;
    Expr column;
  };

  Expr scale(const Place& place, const Expr& position) const;
  Expr zero(const Place& place, const Expr& position) const;
  // The weight, short of its scale.
  Expr unscaled(const Place& place, const Expr& position) const;
  // The codes of four positions from a multiple of four, as the bytes of a word.
  Expr four_codes(const Place& place, const Expr& position) const;

  // Asks for the weights that lie `distance` bytes after those of `count` positions.
  void prefetch(const Expr& panel, const Expr& position, std::int64_t count, std::int64_t distance,
                KernelWriter& out) const;

 private:
  std::int64_t positions_in_element() const { return bits_ == 0 ? 1 : 32 / bits_; }
  DType element_type() const { return bits_ == 0 ? weights_.number.type() : DType::kInt32; }
  Expr element_offset(const Place& place, const Expr& position) const;
  Expr block_offset(const Place& place, const Expr& position) const;
  Expr shift_of(const Expr& position) const;

  // A part of the model's weights, with zero for padding.
  Expr source(const Expr& part, const Place& place, const Expr& position) const;
  void pack_block_factors(const Place& place, const Expr& position, KernelWriter& out) const;
  Expr code_to_pack(const Place& place, const Expr& position) const;

  StoredWeights weights_;
  Expr matrix_;
  Expr column_;
  Expr step_;
  std::int64_t lanes_;
  int bits_ = weights_.bits;
  bool quantises_ = false;
  std::int64_t padded_block_ = 0;
  std::int64_t blocks_ = 0;
  int numbers_ = 0;
  std::optional<int> scales_;
  std::optional<int> zeros_;
};

}  // namespace tilewright
