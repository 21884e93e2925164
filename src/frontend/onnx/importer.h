// Walks graphs, subgraphs and function bodies, and has each node lowered.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "frontend/onnx/model.h"
#include "frontend/onnx/node.h"
#include "graph/builder.h"
#include "support/error.h"

namespace tilewright {
struct ModelNode;
}  // namespace tilewright

namespace tilewright::frontend {

struct Operator;
class SharedNames;

// The symbol table of one graph, subgraph or function body.
struct Scope {
  const Scope* outer = nullptr;  // A function's body has none.
  const Opsets* opsets = nullptr;
  const Attributes* arguments = nullptr;  // Inside a function: what attribute references mean.
  bool is_standard_function = false;      // Then its steps have the calling node as their origin.
  std::string prefix;                     // Of its nodes' names: the calls that led here.
  int depth = 0;
  std::unordered_map<std::string, Value> values;
  std::unordered_set<Expr> assumptions;  // The conditions of the cases that are being lowered.
};

// What is left to import of a graph.
struct Remainder {
  std::deque<const NodeDef*> nodes;
  Names outputs;

  static Remainder of(const GraphDef& graph);
  const NodeDef* take();
};

class Importer {
 public:
  explicit Importer(const ModelDef& model) : model_(model) {}

  GraphBuilder& builder() { return builder_; }
  std::vector<ModelNode>* recorded_nodes = nullptr;  // If it is set, it gets the nodes as they are imported.
  SharedNames* shared_names = nullptr;               // If it is set, it learns which dimensions have to be equal.

  // `scope` holds the graph's inputs. An initializer stands in for one that it lacks.
  Values import_graph(const GraphDef& graph, Scope scope);
  Values import_subgraph(const GraphDef& graph, const Values& inputs, const Scope& outer);

  // `node` holds no attribute references.
  Values lower(const NodeDef& node, int opset, Values inputs, const Scope& scope);

  // As in ONNX Runtime, float32 is kept between operators on float16 or bfloat16: `widened` gives float32 for these
  // types, and for a result of `rounded` it gives the tensor from before the rounding.
  Tensor widened(const Tensor& x);
  Tensor rounded(const Tensor& x, DType type);

  void report_dead_end(const InputError& error) { dead_end_ = error.problem(); }
  bool may_speculate() const;
  std::int64_t node_count() const { return node_count_; }

  // Lowers a step of the importer's own, such as the conversion of an input, as if it were a node.
  void lower_as_node(const NodeDef& node, const Scope& scope, const std::function<void(const Node&)>& lower);

  // Imports only as much of a graph as `shared_names` needs to see.
  void survey(const GraphDef& graph, Scope scope);

  // Imports as much of a graph as it can, and gives the errors of the supported nodes whose inputs could be had.
  std::vector<InputError> problems_of(const GraphDef& graph, Scope scope);

 private:
  friend class SupportCheck;
  class Splitter;

  // While it lasts, no node is recorded.
  class Unrecorded {
   public:
    explicit Unrecorded(Importer& importer)
        : importer_(importer), nodes_(std::exchange(importer.recorded_nodes, nullptr)) {}
    Unrecorded(const Unrecorded&) = delete;
    Unrecorded& operator=(const Unrecorded&) = delete;
    ~Unrecorded() { importer_.recorded_nodes = nodes_; }

   private:
    Importer& importer_;
    std::vector<ModelNode>* nodes_;
  };

  // While it lasts, the nodes that are lowered count as speculation.
  class Speculation {
   public:
    explicit Speculation(Importer& importer) : importer_(importer) { ++importer_.open_speculations_; }
    Speculation(const Speculation&) = delete;
    Speculation& operator=(const Speculation&) = delete;
    ~Speculation() { --importer_.open_speculations_; }

   private:
    Importer& importer_;
  };

  void bind_initializers(const GraphDef& graph, Scope& scope);
  void import_all(Remainder rest, Scope& scope);
  // Imports the first node of `rest`. One that splits may take further nodes with it, or put itself back.
  void import_next(Remainder& rest, Scope& scope);
  // If the node asks for a case split, this adds nothing to the graph and gives that.
  std::optional<CaseSplit> try_to_import(const NodeDef& node, Scope& scope);
  void import_cases(const NodeDef& node, CaseSplit split, Remainder& rest, Scope& scope);
  void import_node(const NodeDef& node, Scope& scope);
  Values inputs_of(const NodeDef& node, const Scope& scope);
  void record(const NodeDef& node, const Scope& scope, const std::function<void()>& import);
  void bind(const std::string& name, Value value, Scope& scope);
  Values lower_operator(const Operator& op, const NodeDef& node, int opset, Values inputs, const Scope& scope);
  Values call_function(const FunctionDef& function, bool is_standard, const NodeDef& node, const Values& inputs,
                       const Scope& caller);
  void set_origin(const Origin& origin);
  void set_origin(const NodeDef& node, const Scope& scope);

  const ModelDef& model_;
  GraphBuilder builder_;
  Origin origin_;
  std::int64_t node_count_ = 0;
  std::int64_t speculated_node_count_ = 0;
  int open_speculations_ = 0;
  std::optional<Problem> dead_end_;  // Why the latest path that another runtime might take was left out.
  std::unordered_map<TensorId, Tensor> unrounded_;
};

// Null if no scope has the name.
const Value* look_up(const std::string& name, const Scope& innermost);

// Whether the node has a lowering, a function in the model, or a body in ONNX's standard.
bool is_supported(const ModelDef& model, const NodeDef& node);

}  // namespace tilewright::frontend
