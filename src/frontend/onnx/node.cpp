#include "frontend/onnx/node.h"

#include <ranges>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/limits.h"
#include "frontend/onnx/schemas.h"
#include "frontend/onnx/shared_names.h"
#include "frontend/operators/control/containers.h"
#include "frontend/operators/sizes.h"
#include "support/error.h"

namespace tilewright {

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << TensorType{tensor.type, tensor.shape};
}

}  // namespace tilewright

namespace tilewright::frontend {
namespace {

// A run-time check's message is stored in the library, whose user may never have seen the compiler's options.
std::string plain_wording(Term term) {
  if (term == Term::kInputShapes) return "the build's input shapes";
  if (term == Term::kDims) return "its named dimensions";
  return term == Term::kFreezeInitializers ? "frozen initializers" : field_wording(term);
}

}  // namespace

Node::Node(Importer& importer, const Scope& scope, const NodeDef& definition, int opset, Values inputs)
    : importer_(importer), scope_(scope), definition_(definition), opset_(opset), inputs_(std::move(inputs)) {}

GraphBuilder& Node::builder() const { return importer_.builder(); }

bool Node::has_input(int position) const {
  return position < input_count() && !std::holds_alternative<std::monostate>(inputs_[position]);
}

const Values& Node::values() const {
  read_inputs_.insert_range(std::views::iota(0, input_count()));
  return inputs_;
}

Value Node::value(int position) const {
  read_inputs_.insert(position);
  return has_input(position) ? inputs_[position] : Value{};
}

const Tensor& Node::input(int position) const {
  read_inputs_.insert(position);
  if (!has_input(position)) fail("input ", position, " is missing");
  const auto* tensor = std::get_if<Tensor>(&inputs_[position]);
  if (tensor == nullptr) fail("input ", position, " must be a tensor, not a sequence, an optional or a map");
  return *tensor;
}

Tensors Node::inputs(int first) const {
  Tensors tensors;
  for (int position = first; position < input_count(); ++position) tensors.push_back(input(position));
  return tensors;
}

std::optional<Tensor> Node::optional_input(int position) const {
  return has_input(position) ? std::optional(input(position)) : std::nullopt;
}

const Tensor& Node::input_of_rank(int position, int least, int most) const {
  const Tensor& tensor = input(position);
  if (tensor.rank() >= least && tensor.rank() <= most) return tensor;
  const std::string upper = most == least ? "" : most == kAnyRank ? " or more" : concat(" to ", most);
  fail("input ", position, " is ", tensor, ", but its rank must be ", least, upper);
}

bool Node::has_output(int position) const {
  return position < output_count() && !definition_.outputs[position].empty();
}

template <typename T>
const T* Node::find(std::string_view name, bool is_required) const {
  const auto found = definition_.attributes.find(name);
  if (found == definition_.attributes.end()) {
    if (is_required) fail("the attribute '", name, "' is missing");
    return nullptr;
  }
  read_.emplace(name);
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) fail("the attribute '", name, "' has the wrong type");
  return value;
}

std::int64_t Node::integer(std::string_view name, std::optional<std::int64_t> otherwise) const {
  const auto* value = find<std::int64_t>(name, !otherwise);
  return value != nullptr ? *value : otherwise.value_or(0);
}

float Node::real(std::string_view name, std::optional<float> otherwise) const {
  const auto* value = find<float>(name, !otherwise);
  return value != nullptr ? *value : otherwise.value_or(0);
}

std::string Node::text(std::string_view name, std::optional<std::string> otherwise) const {
  const auto* value = find<std::string>(name, !otherwise);
  return value != nullptr ? *value : std::move(otherwise).value_or("");
}

std::string Node::choice(std::string_view name, const std::vector<std::string_view>& choices) const {
  std::string chosen = text(name, std::string(choices.front()));
  if (std::ranges::contains(choices, chosen)) return chosen;
  fail("the attribute '", name, "' is '", chosen, "', but must be one of ", join(choices, ", "));
}

DType Node::element_type(std::string_view name, std::optional<DType> otherwise) const {
  // Zero is ONNX's UNDEFINED.
  if (otherwise && integer(name, 0) == 0) return *otherwise;
  const std::optional<DType> type = frontend::element_type(integer(name));
  if (!type) fail("the attribute '", name, "' is ", integer(name), ", an element type that is unknown or complex");
  return *type;
}

int Node::axis(std::string_view name, int rank, std::optional<std::int64_t> otherwise) const {
  return normalised_axis(*this, integer(name, otherwise), rank);
}

Dims Node::integers(std::string_view name) const { return has_attribute(name) ? *find<Dims>(name, true) : Dims{}; }

std::vector<float> Node::reals(std::string_view name) const {
  return has_attribute(name) ? *find<std::vector<float>>(name, true) : std::vector<float>{};
}

Names Node::texts(std::string_view name) const { return has_attribute(name) ? *find<Names>(name, true) : Names{}; }
const Array& Node::array(std::string_view name) const { return *find<Array>(name, true); }
const GraphDef& Node::graph(std::string_view name) const { return **find<std::shared_ptr<const GraphDef>>(name, true); }

void Node::refuse_what_is_unread() const {
  for (const auto& [name, attribute] : definition_.attributes) {
    if (!read_.contains(name)) fail("the attribute '", name, "' is not supported at opset ", opset_);
  }
  for (int position = 0; position < input_count(); ++position) {
    if (has_input(position) && !read_inputs_.contains(position)) {
      fail("its input ", position, " ('", definition_.inputs[position], "') is not supported");
    }
  }
}

Tensor Node::widened(const Tensor& x) const { return importer_.widened(x); }
Tensor Node::rounded(const Tensor& x, DType type) const { return importer_.rounded(x, type); }

Tensor Node::compute(const Shape& shape, const std::function<Expr(const Exprs&)>& element) const {
  return builder().compute(shape, [&](const Exprs& indices) {
    Expr body = element(indices);
    check_tensor_size("its result '" + definition_.outputs.front() + "'", {body.type(), shape});
    if (importer_.shared_names != nullptr) importer_.shared_names->meet_in_lookups(builder(), body);
    return body;
  });
}

Values Node::call(std::string op_type, Values inputs, Attributes attributes, int output_count) const {
  const NodeDef callee{.name = definition_.name,
                       .op_type = std::move(op_type),
                       .inputs = Names(inputs.size(), "input"),
                       .outputs = Names(output_count, definition_.outputs.front()),
                       .attributes = std::move(attributes)};
  Values outputs = importer_.lower(callee, newest_opset("").value_or(0), std::move(inputs), scope_);
  outputs.resize(output_count);
  return outputs;
}

Tensor Node::apply(std::string op_type, Values inputs, Attributes attributes) const {
  return std::get<Tensor>(call(std::move(op_type), std::move(inputs), std::move(attributes)).front());
}

Values Node::import_graph(const GraphDef& graph, const Values& inputs) const {
  if (inputs.size() != graph.inputs.size()) {
    fail("its subgraph takes ", graph.inputs.size(), " inputs, but is given ", inputs.size());
  }
  return importer_.import_subgraph(graph, inputs, scope_);
}

void Node::report_dead_end(const InputError& error) const { importer_.report_dead_end(error); }

bool Node::reads_no_data() const {
  return std::ranges::all_of(names_read_by(definition_), [&](const std::string& name) {
    const Value* value = look_up(name, scope_);
    return value == nullptr || is_known(builder(), *value);
  });
}

std::size_t Node::choose(const CaseSplit& split) const {
  CaseSplit open{.unit_extent = split.unit_extent};
  std::size_t last_open = 0;
  for (std::size_t k = 0; k < split.cases.size(); ++k) {
    if (assumes(split.cases[k].condition)) return k;
    if (split.cases[k].condition.is(0)) continue;
    open.cases.push_back(split.cases[k]);
    last_open = k;
  }
  if (open.cases.size() > 1) throw std::move(open);  // NOLINT(hicpp-exception-baseclass): it is no error.
  return last_open;
}

bool Node::assumes(const Expr& condition) const {
  for (const Scope* scope = &scope_; scope != nullptr; scope = scope->outer) {
    if (scope->assumptions.contains(condition)) return true;
  }
  return condition.is(1);
}

bool Node::may_speculate() const { return importer_.may_speculate(); }
std::int64_t Node::nodes_lowered() const { return importer_.node_count(); }

void Node::fail_with_fix(Message cause, Message fix) const {
  throw InputError({.cause = std::move(cause), .fix = std::move(fix)});
}

void Node::rule_out(const Case& dead_end, const Problem& why) const {
  Message message = say("the model cannot run if ", dead_end.meaning, ": ");
  if (!why.where.empty() && why.where != describe_node(scope_.prefix + definition_.name, op_type()))
    message += say(why.where, ": ");
  add_requirement(!dead_end.condition, say(message, why.cause, why.fix.empty() ? "" : "; ", why.fix), true);
}

void Node::add_requirement(const Expr& condition, const Message& cause, bool guards_dead_end) const {
  const Expr resolved = builder().resolve(condition);
  if (resolved.is(0)) fail(cause);
  if (resolved.is(1)) return;
  if (importer_.shared_names != nullptr && !guards_dead_end) importer_.shared_names->meet(resolved);
  builder().require({is_size(resolved) ? resolved : eq(builder().as_size(select(resolved, 1, 0)), 1),
                     cause.text(plain_wording), guards_dead_end});
}

int normalised_axis(const Node& node, std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) node.fail("axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace tilewright::frontend
