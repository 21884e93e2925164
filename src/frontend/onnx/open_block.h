#pragma once

#include <vector>

#include "graph/builder.h"

namespace tilewright::frontend {

// A nested block, which is thrown away unless it is closed.
class OpenBlock {
 public:
  explicit OpenBlock(GraphBuilder& builder) : builder_(builder) { builder_.open_block(); }
  OpenBlock(const OpenBlock&) = delete;
  OpenBlock& operator=(const OpenBlock&) = delete;

  ~OpenBlock() {
    if (is_open_) close({});
  }

  Block close(const std::vector<Tensor>& results) {
    is_open_ = false;
    return builder_.close_block(results);
  }

 private:
  GraphBuilder& builder_;
  bool is_open_ = true;
};

// Moves a closed block's steps to the end of the open one.
inline void splice(Block& block, GraphBuilder& builder) {
  for (Step& step : block.steps) builder.add_step(std::move(step), {});
}

}  // namespace tilewright::frontend
