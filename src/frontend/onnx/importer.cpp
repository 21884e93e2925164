#include "frontend/onnx/importer.h"

#include <algorithm>
#include <unordered_set>

#include "frontend/onnx/limits.h"
#include "frontend/onnx/schemas.h"
#include "frontend/onnx/shared_names.h"
#include "frontend/operators/control/ranks.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/tensors/file_contents.h"
#include "support/error.h"

namespace tilewright::frontend {
namespace {

// Past this, a case split takes no followers along, so that nested splits cannot multiply without limit.
constexpr std::int64_t kMostSpeculatedNodes = 20'000;

[[noreturn]] void refuse(std::string cause) { throw InputError({.cause = std::move(cause)}); }

// The node as one call of its function sees it: with the caller's attributes, and without what the caller left out.
NodeDef with_arguments(NodeDef node, const Attributes& arguments, const Values& inputs) {
  Attributes attributes;
  for (auto& [name, attribute] : node.attributes) {
    if (const auto* reference = std::get_if<AttributeReference>(&attribute); reference == nullptr) {
      attributes.emplace(name, std::move(attribute));
    } else if (const auto argument = arguments.find(reference->name); argument != arguments.end()) {
      attributes.emplace(name, argument->second);
    }
  }
  node.attributes = std::move(attributes);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (std::holds_alternative<std::monostate>(inputs[position])) node.inputs[position].clear();
  }
  return node;
}

InputTypes types_of(const Values& values) {
  InputTypes types;
  for (const Value& value : values) {
    const auto* tensor = std::get_if<Tensor>(&value);
    types.push_back(tensor != nullptr ? std::optional(TensorType{tensor->type, tensor->shape}) : std::nullopt);
  }
  return types;
}

int opset_of(const NodeDef& node, const Scope& scope) {
  const auto found = scope.opsets->find(node.domain);
  if (found != scope.opsets->end()) return found->second;
  if (node.domain.empty()) refuse("the model imports no opset of the default domain");
  return newest_opset(node.domain).value_or(1);
}

// Folds a shape tensor eagerly. The builder memoises, so this keeps its recursion shallow along any chain of nodes.
void resolve_if_shape(GraphBuilder& builder, const Tensor& tensor) {
  constexpr std::int64_t kUsualRank = 8;
  const std::optional<std::int64_t> count = product(tensor.shape).as_integer();
  if (is_integer(tensor.type) && tensor.rank() <= 1 && count && *count <= kUsualRank) {
    builder.elements(tensor);
  }
}

}  // namespace

Remainder Remainder::of(const GraphDef& graph) {
  Remainder rest;
  for (const NodeDef& node : graph.nodes) rest.nodes.push_back(&node);
  for (const ValueDef& output : graph.outputs) rest.outputs.push_back(output.name);
  return rest;
}

const NodeDef* Remainder::take() {
  const NodeDef* node = nodes.front();
  nodes.pop_front();
  return node;
}

Values Importer::import_graph(const GraphDef& graph, Scope scope) {
  if (scope.depth > kDeepestNesting) {
    refuse(concat("subgraphs and function calls nest deeper than the limit of ", kDeepestNesting));
  }
  bind_initializers(graph, scope);
  const Origin caller = origin_;
  try {
    import_all(Remainder::of(graph), scope);
  } catch (const InputError&) {
    set_origin(caller);  // An If goes on without this branch.
    throw;
  }
  set_origin(caller);

  Values outputs;
  for (const ValueDef& output : graph.outputs) {
    const Value* value = look_up(output.name, scope);
    // A standard function makes only the optional outputs that its caller has.
    if (value == nullptr && !scope.is_standard_function)
      refuse(concat("nothing produces the output '", output.name, "'"));
    outputs.push_back(value != nullptr ? *value : Value{});
  }
  return outputs;
}

void Importer::import_all(Remainder rest, Scope& scope) {
  while (!rest.nodes.empty()) import_next(rest, scope);
}

void Importer::import_next(Remainder& rest, Scope& scope) {
  const NodeDef& node = *rest.take();
  if (std::optional<CaseSplit> split = try_to_import(node, scope)) import_cases(node, *std::move(split), rest, scope);
}

std::optional<CaseSplit> Importer::try_to_import(const NodeDef& node, Scope& scope) {
  const GraphBuilder::Mark mark = builder_.mark();
  const std::int64_t nodes_before = node_count_;
  try {
    record(node, scope, [&] { import_node(node, scope); });
    return std::nullopt;
  } catch (const CaseSplit& split) {
    builder_.rewind(mark);
    speculated_node_count_ += node_count_ - nodes_before;
    const auto is_own = [&](const Case& one) { return GraphBuilder::is_newer(one.condition, mark); };
    if (std::ranges::none_of(split.cases, is_own)) return split;
    throw InputError({describe_node(scope.prefix + node.name, node.op_type),
                      concat("it has to be known to compile whether ", split.cases.front().meaning),
                      say("fix the sizes with ", Term::kInputShapes, " or ", Term::kDims)});
  }
}

bool Importer::may_speculate() const { return speculated_node_count_ < kMostSpeculatedNodes; }

void Importer::lower_as_node(const NodeDef& node, const Scope& scope, const std::function<void(const Node&)>& lower) {
  set_origin(node, scope);
  try {
    record(node, scope, [&] { lower(Node(*this, scope, node, 0, {})); });
  } catch (const InputError& error) {
    throw located(error, describe_node(node.name, node.op_type));
  }
}

void Importer::survey(const GraphDef& graph, Scope scope) {
  bind_initializers(graph, scope);
  for (Remainder rest = Remainder::of(graph); !rest.nodes.empty() && !shared_names->are_all_unified();)
    import_next(rest, scope);
}

Values Importer::import_subgraph(const GraphDef& graph, const Values& inputs, const Scope& outer) {
  Scope scope{&outer, outer.opsets, outer.arguments, outer.is_standard_function, outer.prefix, outer.depth + 1};
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    bind(graph.inputs[position].name, inputs[position], scope);
  }
  return import_graph(graph, std::move(scope));
}

std::vector<InputError> Importer::problems_of(const GraphDef& graph, Scope scope) {
  bind_initializers(graph, scope);
  std::vector<InputError> problems;
  std::unordered_set<std::string> unknown;
  const auto is_unknown = [&](const std::string& name) { return !name.empty() && unknown.contains(name); };
  const auto imports = [&](const NodeDef& node) {
    if (!is_supported(model_, node) || std::ranges::any_of(names_read_by(node), is_unknown)) return false;
    try {
      return !try_to_import(node, scope);
    } catch (const InputError& error) {
      problems.push_back(error);
      return false;
    }
  };
  for (const NodeDef& node : graph.nodes) {
    if (!imports(node)) unknown.insert_range(node.outputs);
  }
  return problems;
}

void Importer::bind_initializers(const GraphDef& graph, Scope& scope) {
  for (const auto& [name, array] : graph.initializers) {
    if (!scope.values.contains(name)) bind(name, builder_.constant(array), scope);
  }
}

void Importer::import_node(const NodeDef& node, Scope& scope) {
  set_origin(node, scope);
  if (open_speculations_ > 0) ++speculated_node_count_;
  try {
    if (++node_count_ > kMostNodes) refuse(concat("the model has more nodes than the limit of ", kMostNodes));
    if (node.outputs.empty()) refuse("it has no outputs");
    const Values inputs = inputs_of(node, scope);
    const int opset = opset_of(node, scope);
    check_opset(node.domain, opset);
    Values outputs = scope.arguments != nullptr
                         ? lower(with_arguments(node, *scope.arguments, inputs), opset, inputs, scope)
                         : lower(node, opset, inputs, scope);
    for (std::size_t position = 0; position < node.outputs.size(); ++position) {
      if (node.outputs[position].empty()) continue;
      if (position >= outputs.size() || std::holds_alternative<std::monostate>(outputs[position])) {
        refuse(concat("its output ", position, " ('", node.outputs[position], "') is not supported"));
      }
      bind(node.outputs[position], std::move(outputs[position]), scope);
    }
  } catch (const InputError& error) {
    if (scope.is_standard_function) throw;
    throw located(error, describe_node(scope.prefix + node.name, node.op_type));
  }
}

Values Importer::inputs_of(const NodeDef& node, const Scope& scope) {
  Values inputs;
  for (const std::string& name : node.inputs) {
    const Value* value = look_up(name, scope);
    if (value == nullptr && !name.empty()) refuse(concat("nothing produces its input '", name, "'"));
    Value& input = inputs.emplace_back(value != nullptr ? *value : Value{});
    if (const auto* any = as<AnyRank>(input)) input = at_chosen_rank(Node(*this, scope, node, 0, {}), *any, name);
    if (auto* tensor = std::get_if<Tensor>(&input); tensor != nullptr && shared_names != nullptr)
      tensor->shape = shared_names->unified(tensor->shape);
  }
  return inputs;
}

void Importer::bind(const std::string& name, Value value, Scope& scope) {
  if (const auto* tensor = std::get_if<Tensor>(&value); tensor != nullptr && !scope.is_standard_function) {
    std::string& known_as = builder_.graph()[tensor->id].name;
    if (known_as.empty()) known_as = scope.prefix + name;
    resolve_if_shape(builder_, *tensor);
  }
  scope.values[name] = std::move(value);
}

Values Importer::lower(const NodeDef& node, int opset, Values inputs, const Scope& scope) {
  if (const FunctionDef* function = local_function(model_, node)) {
    return call_function(*function, scope.is_standard_function, node, inputs, scope);
  }
  const InputTypes types = types_of(inputs);
  check_signature(node, opset, types);
  if (const Operator* op = operator_table().find(node.domain, node.op_type)) {
    return lower_operator(*op, node, opset, std::move(inputs), scope);
  }
  if (!has_function_body(node.domain, node.op_type)) refuse(concat("the operator ", node.op_type, " is not supported"));
  return call_function(function_body(node, opset, types), true, node, inputs, scope);
}

Values Importer::lower_operator(const Operator& op, const NodeDef& node, int opset, Values inputs, const Scope& scope) {
  const auto is_rounded = [&](const Value& input) {
    const auto* tensor = std::get_if<Tensor>(&input);
    return tensor != nullptr && unrounded_.contains(tensor->id);
  };
  const bool widens =
      op.halves == Halves::kWidened || (op.halves == Halves::kMoved && std::ranges::any_of(inputs, is_rounded));
  std::optional<DType> first_float;
  for (Value& input : inputs) {
    auto* tensor = std::get_if<Tensor>(&input);
    if (!widens || tensor == nullptr || !is_float(tensor->type)) continue;
    first_float = first_float.value_or(tensor->type);
    *tensor = widened(*tensor);
  }
  const Node view(*this, scope, node, opset, std::move(inputs));
  Values outputs = op.lower(view);
  view.refuse_what_is_unread();
  if (!first_float || !is_half(*first_float)) return outputs;
  for (Value& output : outputs) {
    auto* tensor = std::get_if<Tensor>(&output);
    if (tensor != nullptr && tensor->type == DType::kFloat32) *tensor = rounded(*tensor, *first_float);
  }
  return outputs;
}

Tensor Importer::widened(const Tensor& x) {
  if (const auto found = unrounded_.find(x.id); found != unrounded_.end()) return found->second;
  return is_half(x.type) ? converted(builder_, x, DType::kFloat32) : x;
}

Tensor Importer::rounded(const Tensor& x, DType type) {
  Tensor result = converted(builder_, x, type);
  if (is_half(type) && x.type == DType::kFloat32) unrounded_.emplace(result.id, x);
  return result;
}

Values Importer::call_function(const FunctionDef& function, bool is_standard, const NodeDef& node, const Values& inputs,
                               const Scope& caller) {
  const std::vector<ValueDef>& parameters = function.body.inputs;
  if (inputs.size() > parameters.size()) {
    refuse(concat("it has ", inputs.size(), " inputs, but its function takes ", parameters.size()));
  }
  Attributes arguments = node.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());
  Opsets opsets = function.opsets;
  opsets.insert(caller.opsets->begin(), caller.opsets->end());
  Scope scope{nullptr, &opsets, &arguments, is_standard, caller.prefix + node.name + "/", caller.depth + 1};
  for (std::size_t position = 0; position < parameters.size(); ++position) {
    scope.values[parameters[position].name] = position < inputs.size() ? inputs[position] : Value{};
  }
  return import_graph(function.body, std::move(scope));
}

void Importer::set_origin(const Origin& origin) {
  origin_ = origin;
  builder_.set_origin(origin);
}

void Importer::set_origin(const NodeDef& node, const Scope& scope) {
  if (!scope.is_standard_function) set_origin({scope.prefix + node.name, node.op_type});
}

const Value* look_up(const std::string& name, const Scope& innermost) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->values.find(name); found != scope->values.end()) return &found->second;
  }
  return nullptr;
}

bool is_supported(const ModelDef& model, const NodeDef& node) {
  return operator_table().find(node.domain, node.op_type) != nullptr || local_function(model, node) != nullptr ||
         has_function_body(node.domain, node.op_type);
}

}  // namespace tilewright::frontend
