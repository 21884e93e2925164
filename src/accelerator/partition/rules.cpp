#include "accelerator/partition/rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>

#include "graph/builder.h"
#include "support/error.h"

namespace tilewright {
namespace accelerator {
namespace {

constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();
// Addresses inside a tensor, and the strides of stores, must fit their fields.
constexpr std::int64_t kMostElements = std::int64_t{1} << 29;

constexpr auto kRules = std::to_array<Rule>({
    {"Conv", Work::kProducts, 1, lower_convolution,
     "One or two spatial axes; any stride, dilation, padding and groups"},
    {"ConvTranspose", Work::kProducts, 1, lower_transposed_convolution,
     "One convolution with strided stores for each phase of the stride"},
    {"Gemm MatMul", Work::kProducts, 2, lower_matrix_product,
     "By a constant matrix, or of two activations without zero points"},
    {"Add Sub Mul Div BatchNormalization", Work::kElementwise, kAll, lower_elementwise,
     "With constants for each channel, folded into weights. Add and Sub also of two tensors"},
    {"Relu", Work::kElementwise, 1, lower_elementwise, "In a store"},
    {"MaxPool", Work::kLight, 1, lower_max_pool,
     "Square, undilated, with a stride up to 3. A window past 3 takes several passes"},
    {"AveragePool", Work::kLight, 1, lower_average_pool, "A depthwise convolution, so padding must count"},
    {"GlobalAveragePool ReduceMean", Work::kLight, 1, lower_global_average, "Over all rows and columns"},
    {"Resize Upsample", Work::kLight, 1, lower_resize,
     "Nearest or linear, of rows and columns: strided stores, or products with a constant matrix"},
    {"Pad", Work::kLight, 1, lower_pad, "Of rows and columns, with zeros. Free before a convolution"},
    {"Concat", Work::kLight, kAll, lower_concat, "Strided copies"},
    {"Flatten Gather Reshape Slice Split Squeeze Transpose Unsqueeze", Work::kView, 1, lower_view,
     "Free, as long as the next layer finds its channels contiguous"},
    {"QuantizeLinear DequantizeLinear", Work::kView, 1, lower_quantise, "8 bits and one scale, on int8 hardware"},
    {"Abs Celu Clip Cos Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log Max Min Mish Neg Pow PRelu Reciprocal "
     "Selu "
     "Sigmoid Sin Softplus Softsign Sqrt Swish Tanh ThresholdedRelu",
     Work::kTable, kAll, lower_elementwise, "A table, for any formula of one tensor and scalars, such as SiLU"},
    {"Softmax", Work::kNormalising, 1, lower_softmax, "Along one axis, with the Add of a mask before it"},
    {"LayerNormalization", Work::kNormalising, 1, lower_layer_norm,
     "Along one axis, also if it is written out with ReduceMean"},
});

auto op_types_of(const Rule& rule) {
  return rule.op_types | std::views::split(' ') |
         std::views::transform([](const auto& word) { return std::string_view(word); });
}

bool matches_name(const std::string& entry, const ModelNode& node) {
  return entry == node.origin.node || fnmatch(entry.c_str(), node.origin.node.c_str(), 0) == 0;
}

// The options that fill a NodeFilter.
struct FilterTerms {
  Term op_types;
  Term names;
};
constexpr FilterTerms kDenied{Term::kDeniedOperators, Term::kDeniedNodes};
constexpr FilterTerms kAllowed{Term::kAllowedOperators, Term::kAllowedNodes};

// The option and the entry that match a node.
std::optional<Message> entry_for(const ModelNode& node, const NodeFilter& filter, FilterTerms option) {
  if (std::ranges::contains(filter.op_types, node.origin.op_type))
    return say(option.op_types, " ", node.origin.op_type);
  for (const std::string& entry : filter.names) {
    if (matches_name(entry, node)) return say(option.names, " ", entry);
  }
  return std::nullopt;
}

void check_filter(const Network& network, const NodeFilter& filter, FilterTerms option) {
  std::set<std::string> op_types;
  for (const ModelNode& node : network.nodes()) op_types.insert(node.origin.op_type);
  for (const std::string& entry : filter.op_types) {
    if (op_types.contains(entry)) continue;
    throw InputError({option.op_types, concat("no node has the operator '", entry, "'"),
                      concat("use one of: ", join(op_types, ", "))});
  }
  for (const std::string& entry : filter.names) {
    if (std::ranges::any_of(network.nodes(), [&](const ModelNode& node) { return matches_name(entry, node); }))
      continue;
    throw InputError({option.names, concat("no node's name matches '", entry, "'"),
                      say(Term::kInspect, " with the same ", Term::kTarget, " lists the names")});
  }
}

std::optional<Refusal> objection_to_rows(const ModelNode& node, const Network& network) {
  if (network.has_independent_rows(node)) return std::nullopt;
  TensorIds tensors = network.variables(node);
  tensors.append_range(node.outputs);
  const TensorId open = *std::ranges::find_if(tensors, [&](TensorId id) { return id >= 0 && !network.is_static(id); });
  const TensorInfo& tensor = network.model_graph()[open];
  constexpr std::string_view kCause = ", and the node mixes or moves elements along an axis that varies";
  if (std::ranges::any_of(tensor.type.shape, depends_on_data))
    return Refusal{concat("the shape of '", tensor.name, "' is known only as the model runs", kCause),
                   say("if it follows from the inputs' shapes, fix those with ", Term::kInputShapes)};
  return Refusal{concat("'", tensor.name, "' is ", tensor.type, kCause),
                 say("fix the sizes with ", Term::kInputShapes, " or ", Term::kDims)};
}

std::optional<Refusal> objection_to_tensor(TensorId id, const Rule& rule, const Network& network) {
  const TensorInfo& tensor = network.model_graph()[id];
  const std::string subject = concat("'", tensor.name, "' is ", tensor.type);
  const DType type = network.type(id);
  if (type != DType::kFloat32 && (rule.work != Work::kView || (type != DType::kInt8 && type != DType::kUInt8)))
    return Refusal{subject + ", and not float32", is_float(type) ? "export the model in float32" : ""};
  const std::int64_t elements = element_count(network.dims(id));
  if (elements == 0) return Refusal{subject + ", which is empty"};
  if (elements > kMostElements) return Refusal{concat(subject, ", and the limit is ", kMostElements, " elements")};
  return std::nullopt;
}

}  // namespace

std::span<const Rule> rules() { return kRules; }

const Rule* rule_for(const ModelNode& node) {
  const std::string& op_type = node.origin.op_type;
  if (!node.domain.empty() && !op_type.ends_with("uantizeLinear")) return nullptr;
  const auto* rule =
      std::ranges::find_if(kRules, [&](const Rule& r) { return std::ranges::contains(op_types_of(r), op_type); });
  return rule == kRules.end() ? nullptr : rule;
}

std::optional<Refusal> objection_to(const ModelNode& node, const Network& network, const OffloadOptions& options) {
  const std::string& op_type = node.origin.op_type;
  const Rule* rule = rule_for(node);
  if (const std::optional<Message> entry = entry_for(node, options.denied, kDenied))
    return Refusal{say("it is denied by ", *entry), "take it off the list"};
  if (rule == nullptr) {
    const bool is_integer_form = op_type.starts_with("QLinear") || op_type.ends_with("Integer") || op_type == "QGemm";
    return Refusal{concat("the accelerator has no instruction for ", op_type),
                   is_integer_form ? "quantise the model statically in QDQ form, or give the float model" : ""};
  }
  const bool has_allow_list = !options.allowed.op_types.empty() || !options.allowed.names.empty();
  if (has_allow_list && rule->lower != lower_quantise && !entry_for(node, options.allowed, kAllowed))
    return Refusal{"it is not on the allow list", say("add ", Term::kAllowedOperators, " ", op_type)};

  if (precision_for(node, network, options).is_on_cpu)
    return Refusal{"the error budget keeps it in float32", say("allow more with ", Term::kMaxError)};

  const bool is_quantised = options.hardware.element == emulator::Element::kInt8;
  // With a normaliser, such a node may still be a part of a GELU or of a layer normalisation.
  if (rule->work == Work::kTable && !options.hardware.extensions && !options.hardware.normaliser)
    return no_table_for(node, options.hardware);
  if (rule->work == Work::kNormalising && !options.hardware.normaliser) {
    return Refusal{concat(options.hardware.name, " has no instruction for ", op_type),
                   "use hardware with a normaliser, such as gemmini16-transformer"};
  }
  if (rule->lower == lower_quantise && !is_quantised)
    return Refusal{concat(options.hardware.name, " computes in float32"), "use int8 hardware"};
  for (std::size_t position = 0; position < node.inputs.size(); ++position) {
    const TensorId id = node.inputs[position];
    if (id < 0 || network.is_constant(id)) continue;
    if (position < rule->variable_inputs) {
      if (auto objection = objection_to_tensor(id, *rule, network)) return objection;
      continue;
    }
    // These rules read the node's formula, which already holds an input that is made of sizes.
    const bool reads_formula = rule->lower == lower_view || rule->lower == lower_resize;
    if (reads_formula && !std::ranges::contains(network.variables(node), id)) continue;
    const std::string& name = network.graph()[id].name;
    return Refusal{concat("its input '", name, "' is not constant"),
                   network.graph().input_defaults.contains(name) ? say("add ", Term::kFreezeInitializers) : ""};
  }
  for (const TensorId id : node.outputs) {
    if (id < 0) continue;
    if (auto objection = objection_to_tensor(id, *rule, network)) return objection;
  }
  if (network.variables(node).empty()) return Refusal{"it reads no tensor"};
  return objection_to_rows(node, network);
}

Refusal no_table_for(const ModelNode& node, const emulator::Hardware& hardware) {
  return {concat(node.origin.op_type, " needs the table extension, which ", hardware.name, " lacks"),
          "use int8 hardware with extensions, such as edge16"};
}

void check_filters(const Network& network, const OffloadOptions& options) {
  check_filter(network, options.denied, kDenied);
  check_filter(network, options.allowed, kAllowed);
}

}  // namespace accelerator

std::vector<SupportedOperator> accelerated_operators(const emulator::Hardware& hardware) {
  std::vector<SupportedOperator> operators;
  for (const accelerator::Rule& rule : accelerator::rules()) {
    if (rule.work == accelerator::Work::kTable && !hardware.extensions) continue;
    if (rule.work == accelerator::Work::kNormalising && !hardware.normaliser) continue;
    for (const std::string_view op_type : accelerator::op_types_of(rule))
      operators.push_back({std::string(op_type), std::string(rule.how)});
  }
  if (hardware.normaliser && !hardware.extensions)
    operators.push_back({"Gelu", "A polynomial, also if it is written out with Erf or Tanh"});
  return operators;
}

}  // namespace tilewright
