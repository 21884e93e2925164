// Walks graphs, subgraphs and function bodies, and has each node lowered.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>

#include "frontend/onnx/model.h"
#include "frontend/onnx/node.h"
#include "graph/builder.h"
#include "support/error.h"

namespace tilewright {
struct ModelNode;
}  // namespace tilewright

namespace tilewright::frontend {

struct Operator;

// The symbol table of one graph, subgraph or function body.
struct Scope {
  const Scope* outer = nullptr;  // A function's body has none.
  const Opsets* opsets = nullptr;
  const Attributes* arguments = nullptr;  // Inside a function: what attribute references mean.
  bool is_standard_function = false;      // Then its steps have the calling node as their origin.
  std::string prefix;                     // Of its nodes' names: the calls that led here.
  int depth = 0;
  std::unordered_map<std::string, Value> values;
  // For each Squeeze without axes, by its output: which open extents it removes, and which it keeps.
  std::unordered_map<std::string, std::unordered_map<Expr, bool>> squeezed_extents;
  bool has_duplicated_tail = false;  // Its only node is an If whose branches end with copies of the later nodes.
};

class Importer {
 public:
  explicit Importer(const ModelDef& model) : model_(model) {}

  GraphBuilder& builder() { return builder_; }
  std::vector<ModelNode>* recorded_nodes = nullptr;  // If it is set, it gets the nodes as they are imported.

  // `scope` holds the graph's inputs. An initializer stands in for one that it lacks.
  Values import_graph(const GraphDef& graph, Scope scope);
  Values import_subgraph(const GraphDef& graph, const Values& inputs, const Scope& outer);

  // `node` holds no attribute references.
  Values lower(const NodeDef& node, int opset, Values inputs, const Scope& scope);

  // As in ONNX Runtime, float32 is kept between operators on float16 or bfloat16: `widened` gives float32 for these
  // types, and for a result of `rounded` it gives the tensor from before the rounding.
  Tensor widened(const Tensor& x);
  Tensor rounded(const Tensor& x, DType type);

  void report_differing_ranks() { ++dropped_branch_count_; }
  void report_failed_branch(const InputError& error) { failed_branch_ = error.problem(); }
  void report_kept_extent() { ++kept_extent_count_; }

  // Imports as much of a graph as it can, and gives the errors of the supported nodes whose inputs could be had.
  std::vector<InputError> problems_of(const GraphDef& graph, Scope scope);

 private:
  friend class SupportCheck;
  using Pending = std::deque<const NodeDef*>;
  struct Draft;
  class OpenSqueeze;

  void bind_initializers(const GraphDef& graph, Scope& scope);
  void import_node(const NodeDef& node, Scope& scope);
  // Imports the first node of `pending`, which holds the rest of `graph`. An If or a Squeeze without axes may take
  // further nodes with it: see importer_branches.cpp and importer_squeezes.cpp.
  void import_next(const GraphDef& graph, Pending& pending, Scope& scope);
  void import_if(const NodeDef& node, const GraphDef& graph, Pending& pending, Scope& scope);
  void import_squeeze(const NodeDef& node, const GraphDef& graph, Pending& pending, Scope& scope);
  Draft draft_of(const NodeDef& node, const Scope& scope, bool has_duplicated_tail = false);
  void adopt(Draft& draft, Scope& scope);
  void record(const NodeDef& node, const Scope& scope, const std::function<void()>& import);
  void bind(const std::string& name, Value value, Scope& scope);
  Values lower_operator(const Operator& op, const NodeDef& node, int opset, Values inputs, const Scope& scope);
  Values call_function(const FunctionDef& function, bool is_standard, const NodeDef& node, const Values& inputs,
                       const Scope& caller);
  void set_origin(const Origin& origin);

  const ModelDef& model_;
  GraphBuilder builder_;
  Origin origin_;
  std::int64_t node_count_ = 0;
  std::int64_t redrafted_node_count_ = 0;
  std::int64_t tried_node_count_ = 0;  // For the sake of Squeezes.
  int dropped_branch_count_ = 0;
  int kept_extent_count_ = 0;
  std::optional<Problem> failed_branch_;  // Why the latest branch that could not be lowered was left out.
  std::unordered_map<TensorId, Tensor> unrounded_;
};

// Null if no scope has the name.
const Value* look_up(const std::string& name, const Scope& innermost);

// The names among `made` that the graph gives or that the `rest` of it reads.
Names still_needed(const Names& made, const GraphDef& graph, const std::deque<const NodeDef*>& rest);

// Whether the node has a lowering, a function in the model, or a body in ONNX's standard.
bool is_supported(const ModelDef& model, const NodeDef& node);

}  // namespace tilewright::frontend
