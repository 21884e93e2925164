// The partitioner's view of an imported model: def-use links between nodes, constants, and formulas. Shapes and
// formulas are those of one chunk (see chunks.h), so rules see only fixed sizes.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "accelerator/partition/chunks.h"
#include "frontend/onnx/model_nodes.h"

namespace tilewright::accelerator {

using Nodes = std::vector<const ModelNode*>;

class Network {
 public:
  // `model` must outlive this.
  explicit Network(const ImportedModel& model, Chunking chunking = {});

  // Its tensors have the shapes of their chunks. Its steps are still the model's: `formula` gives a chunk's.
  const Graph& graph() const { return graph_; }
  const Graph& model_graph() const { return model_.graph; }
  const Chunking& chunking() const { return chunking_; }
  const std::vector<ModelNode>& nodes() const { return model_.nodes; }
  std::size_t position(const ModelNode& node) const { return &node - model_.nodes.data(); }
  // Whether it has work to do at run time. Only such nodes count as producers and readers.
  bool runs(const ModelNode& node) const { return runs_[position(node)]; }
  // The positions in the main block of its steps, with any that come between it and the node before.
  std::pair<std::size_t, std::size_t> steps(const ModelNode& node) const { return steps_[position(node)]; }

  const ModelNode* producer(TensorId id) const { return producers_[id]; }
  const Nodes& readers(TensorId id) const { return readers_[id]; }
  bool is_output(TensorId id) const;
  // Null if the tensor has any other use.
  const ModelNode* only_reader(TensorId id) const;
  // The inputs that are not constant, those that its subgraphs capture included.
  const TensorIds& variables(const ModelNode& node) const { return variables_[position(node)]; }

  // Whether the node can run chunk by chunk. True if all its sizes are fixed.
  bool has_independent_rows(const ModelNode& node) const;

  // The model's own shape, with its open extents.
  const Shape& whole_shape(TensorId id) const { return model_graph()[id].type.shape; }
  bool is_static(TensorId id) const;
  Dims dims(TensorId id) const;
  DType type(TensorId id) const { return graph()[id].type.element; }
  // True also for a tensor that is computed from constants alone.
  bool is_constant(TensorId id) const { return is_constant_[id]; }
  const Array& constant(TensorId id) const;
  // The node that makes a constant, if one does.
  const ModelNode* maker(TensorId id) const { return makers_[id]; }

  // A tensor's elements in terms of `source` and constants. Nothing if that takes a reduction or another tensor.
  std::optional<Stage> formula(TensorId id, TensorId source) const;
  // The stage may load constants only.
  Array evaluate(const Stage& stage) const;

 private:
  void find_constants();
  void find_steps();
  void link(const ModelNode& node);
  // Whether all of the node's steps that lead to a tensor have a body for one chunk.
  bool has_chunk_bodies(TensorId id, const ModelNode& node) const;

  const ImportedModel& model_;
  Chunking chunking_;
  Graph graph_;
  std::vector<bool> is_constant_;            // By tensor, like the next five.
  std::vector<bool> is_from_sizes_;          // It follows from sizes and constants alone.
  std::vector<std::optional<Expr>> bodies_;  // For one chunk.
  std::vector<const ModelNode*> makers_;
  std::vector<const ModelNode*> producers_;
  std::vector<Nodes> readers_;
  std::vector<bool> runs_;
  std::vector<TensorIds> variables_;
  std::vector<std::pair<std::size_t, std::size_t>> steps_;
  mutable std::unordered_map<TensorId, Array> evaluated_;
};

// The tensors that a step reads, with all that its blocks read.
TensorIds all_inputs(const Step& step);

template <typename T>
T attribute(const ModelNode& node, std::string_view name, const T& otherwise = {}) {
  const auto found = node.attributes.find(name);
  const T* value = found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value != nullptr ? *value : otherwise;
}

// Negative if it was left out.
inline TensorId input_of(const ModelNode& node, std::size_t position) {
  return position < node.inputs.size() ? node.inputs[position] : -1;
}

inline bool is_a(const ModelNode* node, std::string_view op_type) {
  return node != nullptr && node->origin.op_type == op_type;
}

}  // namespace tilewright::accelerator
