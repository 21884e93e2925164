// Attention, told from a task's stages: a product, a softmax along its columns, and another product with that.
#pragma once

#include <optional>

#include "graph/task.h"
#include "ir/kernel.h"
#include "ir/ranges.h"

namespace tilewright {

// Every formula here loads only the task's inputs.
struct AttentionPattern {
  // These stand for sums and maxima in the formulas below.
  static Expr product() { return variable("product", DType::kFloat32, 1); }    // Of a query and a key.
  static Expr peak() { return variable("peak", DType::kFloat32, 1); }          // Of a row's scores, or its floor.
  static Expr total() { return variable("total", DType::kFloat32, 1); }        // Of exp(score - peak).
  static Expr weighted() { return variable("weighted", DType::kFloat32, 1); }  // Of that times the value.

  Exprs batch;  // The axes that choose keys and values.
  Exprs rows;   // Those that share them: the queries, and inside those the heads of a group.
  Expr key;
  Expr depth;    // Of a query and a key.
  Expr feature;  // Of a value and the result.
  bool shares_heads = false;

  Expr queries;
  Expr keys;
  Expr values;
  Expr floor;         // The least that a peak can be.
  AxisRange visible;  // Outside these keys, a row's scores are minus infinity.
  Expr score;         // Inside them.
  Expr may_count;     // Likewise. False where a mask leaves a key no weight, given the peak so far.
  Expr result;
  Exprs output;  // Its indices.
};

std::optional<AttentionPattern> attention_in(const Task& task);

}  // namespace tilewright
