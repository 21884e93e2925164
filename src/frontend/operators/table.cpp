#include "frontend/operators/table.h"

#include "support/error.h"

namespace tilewright::frontend {
namespace {

OperatorTable all_operators() {
  OperatorTable table;
  add_attention_operators(table);
  add_block_quantised_operators(table);
  add_classical_operators(table);
  add_convolution_operators(table);
  add_decoder_operators(table);
  add_distance_operators(table);
  add_elementwise_operators(table);
  add_experimental_operators(table);
  add_expert_operators(table);
  add_fused_attention_operators(table);
  add_fused_operators(table);
  add_fused_quantised_operators(table);
  add_gather_operators(table);
  add_gguf_operators(table);
  add_if_operator(table);
  add_loop_operator(table);
  add_map_operators(table);
  add_matrix_operators(table);
  add_normalisation_operators(table);
  add_packing_operators(table);
  add_pooling_operators(table);
  add_quantised_operators(table);
  add_random_operators(table);
  add_recurrent_operators(table);
  add_reduction_operators(table);
  add_reshape_operators(table);
  add_resize_operators(table);
  add_sampling_operators(table);
  add_scan_operator(table);
  add_selection_operators(table);
  add_sequence_operators(table);
  add_signal_operators(table);
  add_slice_operators(table);
  add_stateful_operators(table);
  add_string_operators(table);
  add_support_vector_operators(table);
  add_tree_operators(table);
  return table;
}

}  // namespace

void OperatorTable::add(std::string op_type, Lowering lower, Halves halves) {
  add_to_domain("", std::move(op_type), std::move(lower), halves);
}

void OperatorTable::add_to_domain(std::string domain, std::string op_type, Lowering lower, Halves halves) {
  const bool is_new =
      operators_.emplace(Key{std::move(domain), std::move(op_type)}, Operator{std::move(lower), halves}).second;
  check(is_new, "an operator has one lowering");
}

const Operator* OperatorTable::find(const std::string& domain, const std::string& op_type) const {
  const auto found = operators_.find({domain, op_type});
  return found == operators_.end() ? nullptr : &found->second;
}

const OperatorTable& operator_table() {
  static const OperatorTable kTable = all_operators();
  return kTable;
}

}  // namespace tilewright::frontend
