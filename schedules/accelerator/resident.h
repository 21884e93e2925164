// A tensor that passes from one layer to the next in the scratchpad.
//
// It lies as its reader's multiplies need it. Each block of D channels has a *plane*: a row of the scratchpad for each
// pixel of the whole batch, with the reader's padding around each image.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "schedules/accelerator/tiling.h"

namespace tilewright::accelerator {

class Resident {
 public:
  // Nothing unless the blocks that the writer stores are exactly those of the reader's input, the reader multiplies
  // them as they are, and they fit the scratchpad. The reader must outlive it.
  static std::optional<Resident> between(const Layer& writer, const Operands& written, const Layer& reader,
                                         const Operands& read, const Hardware& hardware);

  // Whether a plan of the reader can multiply planes where they lie.
  static bool suits(const TilePlan& reader);

  std::int64_t size() const { return reader_->groups * blocks_ * plane_rows(); }
  void move_to(std::int64_t row) { first_row_ = row; }
  RowSpan rows() const { return {first_row_, first_row_ + size()}; }

  // For the writer: the row of the block that would be stored so many bytes into its output.
  std::int64_t row_at(std::int64_t offset) const { return first_row_ + rows_by_offset_.at(offset); }

  // For the reader, whose multiplies start at plane_row + window + tap.
  std::int64_t plane_row(std::int64_t group, std::int64_t block) const {
    return first_row_ + (group * blocks_ + block) * plane_rows();
  }
  std::int64_t window(std::int64_t n, std::int64_t y, std::int64_t x) const {
    return pixel(n, reader_->rows.position(y, 0), reader_->columns.position(x, 0));
  }
  std::int64_t tap(std::int64_t r, std::int64_t s) const {
    return r * reader_->rows.dilation * width_ + s * reader_->columns.dilation;
  }
  std::int64_t plane_rows() const { return reader_->batch * height_ * width_; }
  std::int64_t channels() const { return reader_->kind == LayerKind::kDense ? reader_->inputs : reader_->outputs; }
  // The rows of a plane that hold no pixel.
  std::vector<RowSpan> padding() const;

 private:
  Resident(const Layer& reader, std::int64_t dim);

  // Within a plane, by the position in the unpadded image.
  std::int64_t pixel(std::int64_t n, std::int64_t y, std::int64_t x) const {
    return (n * height_ + top_ + y) * width_ + left_ + x;
  }

  const Layer* reader_;
  std::int64_t blocks_;
  std::int64_t top_;
  std::int64_t left_;
  std::int64_t height_;  // With the padding.
  std::int64_t width_;
  std::int64_t first_row_ = 0;
  std::unordered_map<std::int64_t, std::int64_t> rows_by_offset_;
};

// Of one layer. Null is for a tensor in memory.
struct Residents {
  std::shared_ptr<const Resident> input;
  std::shared_ptr<const Resident> output;
};

}  // namespace tilewright::accelerator
