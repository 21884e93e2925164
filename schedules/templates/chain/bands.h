// A chain's stages as the nests of one band:
//
//   for each work item, a part of the rows:
//     for each band of that part:
//       for each stage: the rows that the next stage needs and the band before did not leave
//
// A stage that is read through a window keeps its rows in a ring, so only the first band of an item computes a border
// twice.
#pragma once

#include "schedules/emit/blocking.h"

namespace tilewright {

class Bands {
 public:
  explicit Bands(const Context& context);

  // The rows that one band should have for its stages to stay in the second-level cache.
  std::int64_t rows_that_fit() const;
  // Of the axis that bands cut, and how many such axes there are: one for each image of a batch.
  std::int64_t typical_rows() const;
  std::int64_t typical_images() const;

  // One phase, whose nests are not yet tiled and whose weights are not yet packed.
  Outline outline(std::int64_t parts, std::int64_t band) const;

 private:
  void copy_padded_input();

  const Context& context_;
  Outline start_;
  std::vector<Local> locals_;
  Nest root_;
  Exprs rows_;  // The root's axes that all its stages share, up to the one that bands cut.
  std::int64_t row_bytes_ = 1;
};

}  // namespace tilewright
