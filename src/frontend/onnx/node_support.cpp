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
    const std::vector<ValueDef> inputs = callers_inputs(model_, options);
    sizes_ = fixed_sizes(inputs, options);
    for (const ValueDef& input : inputs) {
      try {
        bind_input(input, model_, options, sizes_, importer_.builder(), scope_);
      } catch (const InputError& error) {
        unusable_[input.name] = error.message();
      }
    }
    importer_.bind_initializers(model_.graph, scope_);
  }

  std::vector<NodeSupport> run() {
    std::vector<NodeSupport> support(model_.graph.nodes.size());
    for (const NodeDef& node : model_.graph.nodes) pending_.push_back(&node);
    for (const NodeDef& node : model_.graph.nodes) {
      Message reason = objection_to(node);
      // An If or a Squeeze may have imported this node along with itself.
      if (!pending_.empty() && pending_.front() == &node) {
        if (reason.empty()) reason = import(node);
        if (!reason.empty()) {
          pending_.pop_front();
          replace_outputs(node);
        }
      }
      if (reason.empty()) reason = objection_to_outputs(node);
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

  Message objection_to_outputs(const NodeDef& node) const {
    for (const ValueDef& output : model_.graph.outputs) {
      const Value* value = std::ranges::contains(node.outputs, output.name) ? look_up(output.name, scope_) : nullptr;
      if (value != nullptr && !std::holds_alternative<Tensor>(*value)) {
        return concat("its output '", output.name, "' is one of the model's, and those must be tensors");
      }
    }
    return {};
  }

  // Takes the node off `pending_` only if it is supported.
  Message import(const NodeDef& node) {
    if (is_if(node) || is_squeeze_without_axes(node)) {
      // Their ranks may be settled only together with later nodes. If those fail, the node may still stand alone.
      Importer::Pending rest = pending_;
      const auto squeezed = scope_.squeezed_extents;
      if (attempt(node, [&] { importer_.import_next(model_.graph, rest, scope_); }).empty()) {
        pending_ = std::move(rest);
        return {};
      }
      scope_.squeezed_extents = squeezed;
    }
    Message reason = attempt(node, [&] { importer_.import_node(node, scope_); });
    if (reason.empty()) pending_.pop_front();
    return reason;
  }

  // A lowering that leaves out some runs counts as a failure, since the host can do those runs itself.
  Message attempt(const NodeDef& node, const std::function<void()>& lower) {
    importer_.failed_branch_.reset();
    importer_.dropped_branch_count_ = importer_.kept_extent_count_ = 0;
    try {
      lower();
    } catch (const InputError& error) {
      return reason_for(node, error.problem());
    }
    if (importer_.failed_branch_) return reason_for(node, *importer_.failed_branch_);
    if (importer_.dropped_branch_count_ > 0) return "the rank of a result depends on which branch of an If is taken";
    if (importer_.kept_extent_count_ > 0) return "the rank of a result depends on whether an open extent is 1";
    return {};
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
  Importer::Pending pending_;
  SizeValues sizes_;
  std::map<std::string, Message> unusable_;                   // Values that no node can read, and why.
  std::optional<std::map<std::string, DeclaredType>> types_;  // Inferred at the first failure.
};

}  // namespace frontend

std::vector<NodeSupport> node_support(const ModelSource& source, const ImportOptions& options) {
  return frontend::SupportCheck(source, options).run();
}

}  // namespace tilewright
