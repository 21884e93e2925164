// Attention, in the stages that exporters write out: a product, a mask, a softmax and another product.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// From [batch, position, head * feature] to [batch, head, position, feature], and back.
Tensor split_into_heads(const Node& node, const Tensor& x, const Expr& heads);
Tensor merged_heads(const Node& node, const Tensor& x);

// The result for a query whose keys are all masked.
enum class HiddenRows : std::uint8_t {
  kNan,
  kZero,
  kZeroUnlessScoresAreNan,  // This spares a float mask one test of each score.
};

struct Attention {
  Tensor query;  // These three are [batch, head, position, feature]. Several heads may share a key and a value.
  Tensor key;
  Tensor value;
  std::optional<Tensor> mask;        // Boolean or additive. Keys past its end are masked out.
  std::optional<Tensor> key_counts;  // For each sequence, the keys that are not padding.
  bool is_causal = false;
  // For a causal mask: how many keys come before the first query. By default the last query lines up with the last
  // of `key_counts`, or without those the first query with the first key.
  std::optional<Expr> past_length;
  // Any further limit on the keys that a query of a sequence sees.
  std::function<Expr(const Expr& sequence, const Expr& query, const Expr& key)> sees;
  // For each head, the score of one more key that has no value: it only adds to the softmax's denominator.
  std::function<Expr(const Expr& head)> sink;
  std::optional<float> scale;
  float softcap = 0;
  HiddenRows hidden_rows = HiddenRows::kZero;
};

struct Attended {
  Tensor result;   // [batch, head, position, feature]
  Tensors scores;  // After Q x K, the soft cap, the mask and the softmax.
};

Attended attend(const Node& node, const Attention& attention);

}  // namespace tilewright::frontend
