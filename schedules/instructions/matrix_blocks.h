// A matrix instruction multiplies m words by n words at once, so its accumulator is an m x n block of a register tile,
// where the tile's own accumulators are vectors along one axis. With m = n = 2, and two rows of one vector:
//
//   sum0 += dot(a0, [b0 b1 b2 b3])        block0 += dot([a0 a1], [b0 b1])
//   sum1 += dot(a1, [b0 b1 b2 b3])        block1 += dot([a0 a1], [b2 b3])
//                                         after the loop: sum0 = [block0[0] block0[1] block1[0] block1[1]], ...
//
// Any terms can be covered so. If they are no outer product, or m and n do not divide it, some lanes go to waste.
#pragma once

#include <vector>

#include "ir/dot.h"
#include "ir/kernel.h"

namespace tilewright {

class MatrixBlocks {
 public:
  // `terms` are dot products lane by lane, which may be centred, and `sums` the variables that they are added to.
  MatrixBlocks(const Exprs& terms, const Exprs& sums, const Dot& shape);

  // One for each block.
  const Exprs& products() const { return products_; }
  // The value of each term, from the value of each block. So also each term's sum, from each block's.
  Exprs unpack(const Exprs& blocks) const;

 private:
  struct Place {
    std::size_t block = 0;
    int lane = 0;
  };

  Exprs products_;
  std::vector<std::vector<Place>> places_;  // Of each lane of each term.
};

}  // namespace tilewright
