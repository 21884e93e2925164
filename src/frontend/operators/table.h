// The operators that have a lowering. Each family's file fills its part of the table.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

using Lowering = std::function<Values(const Node&)>;

// What a lowering sees of float16 and bfloat16 inputs.
enum class Halves : std::uint8_t {
  kWidened,  // float32. If the first float input was a half, float32 results are rounded to its type.
  kMoved,    // For operators that only move data: widened if an input has been rounded from float32, and else kept.
  kKept,     // For operators that choose their results' types.
};

struct Operator {
  Lowering lower;
  Halves halves = Halves::kWidened;
};

class OperatorTable {
 public:
  using Key = std::pair<std::string, std::string>;  // The domain, and the operator.

  void add(std::string op_type, Lowering lower, Halves halves = Halves::kWidened);
  void add_to_domain(std::string domain, std::string op_type, Lowering lower, Halves halves = Halves::kWidened);

  const Operator* find(const std::string& domain, const std::string& op_type) const;
  const std::map<Key, Operator>& operators() const { return operators_; }

 private:
  std::map<Key, Operator> operators_;
};

const OperatorTable& operator_table();

void add_attention_operators(OperatorTable& table);
void add_block_quantised_operators(OperatorTable& table);
void add_classical_operators(OperatorTable& table);
void add_convolution_operators(OperatorTable& table);
void add_decoder_operators(OperatorTable& table);
void add_distance_operators(OperatorTable& table);
void add_elementwise_operators(OperatorTable& table);
void add_experimental_operators(OperatorTable& table);
void add_expert_operators(OperatorTable& table);
void add_fused_attention_operators(OperatorTable& table);
void add_fused_operators(OperatorTable& table);
void add_fused_quantised_operators(OperatorTable& table);
void add_gather_operators(OperatorTable& table);
void add_gguf_operators(OperatorTable& table);
void add_if_operator(OperatorTable& table);
void add_loop_operator(OperatorTable& table);
void add_map_operators(OperatorTable& table);
void add_matrix_operators(OperatorTable& table);
void add_normalisation_operators(OperatorTable& table);
void add_packing_operators(OperatorTable& table);
void add_pooling_operators(OperatorTable& table);
void add_quantised_operators(OperatorTable& table);
void add_random_operators(OperatorTable& table);
void add_recurrent_operators(OperatorTable& table);
void add_reduction_operators(OperatorTable& table);
void add_reshape_operators(OperatorTable& table);
void add_resize_operators(OperatorTable& table);
void add_sampling_operators(OperatorTable& table);
void add_scan_operator(OperatorTable& table);
void add_selection_operators(OperatorTable& table);
void add_sequence_operators(OperatorTable& table);
void add_signal_operators(OperatorTable& table);
void add_slice_operators(OperatorTable& table);
void add_stateful_operators(OperatorTable& table);
void add_string_operators(OperatorTable& table);
void add_support_vector_operators(OperatorTable& table);
void add_tree_operators(OperatorTable& table);

}  // namespace tilewright::frontend
