// Finds the supported nodes by importing the main graph and going on after each failure. The outputs of a node that
// fails become parameters of the graph, just as they would be inputs of a model that was cut after that node.
#include <algorithm>

#include "frontend/onnx/census.h"
#include "frontend/onnx/import.h"
#include "frontend/onnx/importer.h"
#include "frontend/onnx/inputs.h"
#include "frontend/onnx/limits.h"

namespace tilewright {
namespace frontend {

class SupportCheck {
 public:
  SupportCheck(const ModelSource& source, const ImportOptions& options)
      : source_(source), model_(read_model_leniently(source, unread_)), unusable_(unread_.initializers) {
    check_node_count(model_, source.path);
    take_ranks_from_samples(model_, options);
    InputBinder binder(model_, options, importer_, scope_);
    sizes_ = binder.sizes();
    for (const ValueDef& input : callers_inputs(model_, options)) {
      try {
        binder.bind(input);
      } catch (const InputError& error) {
        unusable_[input.name] = error.message();
      }
    }
    binder.bind_containers();
    importer_.bind_initializers(model_.graph, scope_);
  }

  std::vector<NodeSupport> run() {
    std::vector<NodeSupport> support(model_.graph.nodes.size());
    for (const NodeDef& node : model_.graph.nodes) {
      Message reason = objection_to(node);
      // A case split may have imported this node along with itself.
      if (!rest_.nodes.empty() && rest_.nodes.front() == &node) {
        if (reason.empty()) reason = import(node);
        if (!reason.empty()) {
          rest_.take();
          replace_outputs(node);
        }
      }
      support[node.position] = {node.name, node.op_type, domain_name(node), reason.empty(), reason};
    }
    return support;
  }

 private:
  // Each of these gives the reason why the node is not supported, or an empty message.

  Message objection_to(const NodeDef& node) const {
    if (!is_supported(model_, node)) return concat("the operator ", node.op_type, " is not supported");
    if (unread_.attributes.contains(node.position)) return reason_for(node, unread_.attributes.at(node.position));
    if (const Census census(model_, {.nodes = {node}}); !census.unsupported.empty()) {
      const auto& [op, nodes] = *census.unsupported.begin();
      return concat(describe_node(nodes.front(), op.second), " in its body has an unsupported operator");
    }
    for (const std::string& name : names_read_by(node)) {
      if (unusable_.contains(name)) return unusable_.at(name);
    }
    return {};
  }

  // Takes the node off `rest_` only if it is supported.
  Message import(const NodeDef& node) {
    std::optional<CaseSplit> split;
    Message reason = attempt(node, [&] { split = importer_.try_to_import(node, scope_); });
    if (!split) {
      if (reason.empty()) rest_.take();
      return reason;
    }
    // Its cases may come together only in later nodes. If those fail, the node may still stand alone.
    Remainder rest = rest_;
    if (attempt_with(node, rest).empty()) {
      rest_ = std::move(rest);
      return {};
    }
    Remainder alone{{&node}, node.outputs};
    reason = attempt_with(node, alone);
    if (reason.empty()) rest_.take();
    return reason;
  }

  Message attempt_with(const NodeDef& node, Remainder& rest) {
    const auto assumptions = scope_.assumptions;
    Message reason = attempt(node, [&] {
      while (!rest.nodes.empty() && rest.nodes.front() == &node) importer_.import_next(rest, scope_);
    });
    if (!reason.empty()) scope_.assumptions = assumptions;
    return reason;
  }

  // A lowering that leaves out some runs counts as a failure, since the host can do those runs itself.
  Message attempt(const NodeDef& node, const std::function<void()>& lower) {
    importer_.dead_end_.reset();
    try {
      lower();
    } catch (const InputError& error) {
      return reason_for(node, error.problem());
    }
    return importer_.dead_end_ ? reason_for(node, *importer_.dead_end_) : Message{};
  }

  // Names the place only if it is inside the node's body.
  static Message reason_for(const NodeDef& node, Problem problem) {
    if (problem.where == describe_node(node.name, node.op_type)) problem.where = {};
    return InputError(std::move(problem)).message();
  }

  void replace_outputs(const NodeDef& node) {
    if (!types_) types_ = infer_types(source_);
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      try {
        scope_.values[name] = importer_.builder().parameter(type_of({name, (*types_)[name]}));
      } catch (const InputError& error) {
        scope_.values.erase(name);
        unusable_[name] = say("it reads '", name, "' from the unsupported ", describe_node(node.name, node.op_type),
                              ", and ", error.message());
      }
    }
  }

  TensorType type_of(const ValueDef& value) const {
    if (!value.type.wrappers.empty()) throw InputError({.cause = "that is not a tensor"});
    if (!value.type.element) throw InputError({.cause = "its element type is unknown or unsupported"});
    if (!value.type.shape) throw InputError({.cause = "its rank is neither declared nor inferred"});
    TensorType type{*value.type.element, declared_shape(value, sizes_)};
    check_tensor_size("it", type);
    return type;
  }

  const ModelSource& source_;
  Unread unread_;
  ModelDef model_;
  Importer importer_{model_};
  Scope scope_{.opsets = &model_.opsets};
  Remainder rest_ = Remainder::of(model_.graph);
  SizeValues sizes_;
  std::map<std::string, Message> unusable_;                   // Values that no node can read, and why.
  std::optional<std::map<std::string, DeclaredType>> types_;  // Inferred at the first failure.
};

}  // namespace frontend

std::vector<NodeSupport> node_support(const ModelSource& source, const ImportOptions& options) {
  return frontend::SupportCheck(source, options).run();
}

}  // namespace tilewright
