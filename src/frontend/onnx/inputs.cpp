#include "frontend/onnx/inputs.h"

#include <set>

#include "frontend/onnx/limits.h"
#include "frontend/onnx/shared_names.h"
#include "frontend/operators/control/boundary.h"
#include "frontend/tensors/tensor_files.h"
#include "graph/ports.h"

namespace tilewright::frontend {
namespace {

// Names such as i0 and r1 belong to the axes of stages, and #0 to a size that depends on data.
Expr symbol_for(std::string name, SharedNames* shared) {
  const bool is_reserved = name.size() > 1 && std::string_view("ir#").contains(name[0]) &&
                           name.find_first_not_of("0123456789", 1) == std::string::npos;
  if (is_reserved) name += "'";
  for (std::size_t mark = 0; (mark = name.find(kLaterUseMark)) != std::string::npos;)
    name.replace(mark, kLaterUseMark.size(), "'");
  return shared != nullptr ? shared->next_use(name) : size_symbol(name);
}

void check_dim_names(const std::vector<ValueDef>& inputs, const SizeValues& dims) {
  std::set<std::string> names;
  for (const ValueDef& input : inputs) {
    if (!input.type.shape) continue;
    for (std::size_t axis = 0; const DeclaredExtent& extent : *input.type.shape) {
      if (!extent.value) names.insert(extent_name(input, extent, axis));
      ++axis;
    }
  }
  for (const auto& [name, value] : dims) {
    if (names.contains(name)) continue;
    throw InputError({Term::kDims, concat("no input has a dimension named '", name, "'"),
                      names.empty() ? "leave the option out" : concat("use one of: ", join(names, ", "))});
  }
}

Shape input_shape(const ValueDef& input, const ModelDef& model, const ImportOptions& options, const SizeValues& sizes,
                  SharedNames* shared) {
  if (const auto given = options.input_shapes.find(input.name); given != options.input_shapes.end()) {
    return {given->second.begin(), given->second.end()};
  }
  if (!input.type.shape) {
    const auto initializer = model.graph.initializers.find(input.name);
    if (initializer != model.graph.initializers.end()) {
      return {initializer->second.dims().begin(), initializer->second.dims().end()};
    }
    throw InputError({concat("input '", input.name, "'"), "the model declares no shape for it, not even a rank",
                      say("give one, for example ", Term::kInputShapes, " ", input.name,
                          ":1x3x224x224, or a sample with ", Term::kInputs)});
  }
  return declared_shape(input, sizes, shared);
}

// Nothing for a plain tensor, or for a type that no input can have. The shape is left out.
std::optional<ContainerPort> declared_container(const ValueDef& input, std::size_t position, const ModelDef& model) {
  using enum DeclaredType::Wrapper;
  const DeclaredType& type = input.type;
  if (!type.element || type.wrappers.empty()) return std::nullopt;
  ContainerPort port{
      .name = input.name, .position = position, .is_optional = type.wrappers[0] == kOptional, .element = *type.element};
  const std::vector inner(type.wrappers.begin() + (port.is_optional ? 1 : 0), type.wrappers.end());
  if (inner.empty()) return port;
  if (inner == std::vector{kSequence}) {
    port.kind = ContainerKind::kSequence;
  } else if (type.wrappers == std::vector{kMap} && (type.key == DType::kInt64 || type.key == DType::kString)) {
    port.kind = ContainerKind::kMap;
    port.keys = Array(type.key.value(), {0});
  } else {
    return std::nullopt;
  }
  port.second_part = second_part_name(port, model.graph.inputs);
  return port;
}

// Each open extent is a size of its own.
Shape shape_of_part(const std::string& name, const Dims& dims) {
  Shape shape;
  for (const std::int64_t extent : dims)
    shape.push_back(extent >= 0 ? extent : size_symbol(concat(name, "[", shape.size(), "]")));
  return shape;
}

// The rank of the value that a sample's part shows, if it shows one.
std::optional<std::size_t> rank_in_sample(const ContainerPort& port, const NamedArray& part) {
  const Dims& dims = part.array.dims();
  if (port.kind == ContainerKind::kTensor && part.name == port.name && !dims.empty()) return dims.size() - 1;
  const bool has_items = part.name == port.second_part && dims.size() >= 2 && dims[dims.size() - 2] > 0;
  if (port.kind != ContainerKind::kSequence || !has_items || part.array.type() != DType::kInt64) return std::nullopt;
  const bool differ_in_rank = std::ranges::contains(part.array.elements<std::int64_t>(), -1);
  return differ_in_rank ? std::nullopt : std::optional<std::size_t>(dims.back());
}

void check_default(const std::string& name, const TensorType& type, const Array& array) {
  const auto fits = [](const Expr& extent, std::int64_t actual) {
    return extent.as_integer().value_or(actual) == actual;
  };
  if (array.type() == type.element && std::ranges::equal(type.shape, array.dims(), fits)) return;
  throw InputError(
      {concat("input '", name, "'"),
       concat("it is ", type, ", but its initializer is ", name_of(array.type()), "[", join(array.dims(), ","), "]"),
       say("use ", Term::kFreezeInitializers, " to take the initializer as a constant")});
}

}  // namespace

std::string extent_name(const ValueDef& input, const DeclaredExtent& extent, std::size_t axis) {
  return extent.name.empty() ? concat(input.name, "[", axis, "]") : extent.name;
}

std::vector<ValueDef> callers_inputs(const ModelDef& model, const ImportOptions& options) {
  std::vector<ValueDef> required;
  std::vector<ValueDef> defaulted;
  for (const ValueDef& input : model.graph.inputs) {
    (model.graph.initializers.contains(input.name) ? defaulted : required).push_back(input);
  }
  if (model.ir_version >= 4 && !options.freeze_initializers) required.append_range(defaulted);
  return required;
}

void take_ranks_from_samples(ModelDef& model, const ImportOptions& options) {
  Names names;
  ContainerPorts containers;
  bool lacks_a_rank = false;
  for (const ValueDef& input : callers_inputs(model, options)) {
    if (const auto port = declared_container(input, names.size(), model)) containers.push_back(*port);
    names.push_back(input.name);
    lacks_a_rank |= !input.type.shape && !model.graph.initializers.contains(input.name);
  }
  if (!lacks_a_rank || options.sample_inputs.empty()) return;
  for (const ContainerPort& port : containers) {
    if (!port.second_part.empty()) names.push_back(port.second_part);
  }
  const auto take = [&](const std::string& name, std::size_t rank) {
    auto& shape = std::ranges::find(model.graph.inputs, name, &ValueDef::name)->type.shape;
    if (!shape && !options.input_shapes.contains(name)) shape.emplace(rank);
  };
  for (const NamedArray& part : match_names(read_tensors(options.sample_inputs, containers), names)) {
    const auto port = std::ranges::find_if(
        containers, [&](const ContainerPort& one) { return one.name == part.name || one.second_part == part.name; });
    if (port == containers.end()) {
      take(part.name, part.array.dims().size());
    } else if (const auto rank = rank_in_sample(*port, part)) {
      take(port->name, *rank);
    }
  }
}

SizeValues fixed_sizes(const std::vector<ValueDef>& inputs, const ImportOptions& options) {
  check_dim_names(inputs, options.dims);
  SizeValues sizes = options.dims;
  for (const auto& [name, dims] : options.input_shapes) {
    const auto input = std::ranges::find(inputs, name, &ValueDef::name);
    if (input == inputs.end()) {
      Names names;
      for (const ValueDef& other : inputs) names.push_back(other.name);
      throw InputError({Term::kInputShapes, concat("the model has no input named '", name, "'"),
                        concat("use one of: ", join(names, ", "))});
    }
    const auto& declared = input->type.shape;
    if (!declared) continue;
    const std::string given = concat("input '", name, "' is given the shape [", join(dims, ","), "], but ");
    const Problem misfit{Term::kInputShapes, concat(given, "the model declares ", describe(input->type))};
    if (declared->size() != dims.size()) throw InputError(misfit);
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      const DeclaredExtent& extent = (*declared)[axis];
      if (extent.value && *extent.value != dims[axis]) throw InputError(misfit);
      if (extent.value) continue;
      const auto [size, is_new] = sizes.emplace(extent_name(*input, extent, axis), dims[axis]);
      if (options.dims.contains(size->first) && size->second != dims[axis]) {
        throw InputError({Term::kInputShapes, say(given, Term::kDims, " sets ", size->first, " to ", size->second)});
      }
    }
  }
  return sizes;
}

Shape declared_shape(const ValueDef& value, const SizeValues& sizes, SharedNames* shared) {
  Shape shape;
  for (const DeclaredExtent& extent : *value.type.shape) {
    const std::string name = extent_name(value, extent, shape.size());
    if (extent.value) {
      shape.emplace_back(*extent.value);
    } else {
      shape.push_back(sizes.contains(name) ? Expr(sizes.at(name)) : symbol_for(name, shared));
    }
  }
  return shape;
}

std::string second_part_name(const ContainerPort& port, const std::vector<ValueDef>& values) {
  std::string name = port.name + (port.kind == ContainerKind::kMap ? ".keys" : ".shapes");
  while (std::ranges::contains(values, name, &ValueDef::name)) name += '_';
  return name;
}

InputBinder::InputBinder(const ModelDef& model, const ImportOptions& options, Importer& importer, Scope& scope)
    : model_(model),
      options_(options),
      importer_(importer),
      scope_(scope),
      sizes_(fixed_sizes(callers_inputs(model, options), options)) {}

void InputBinder::bind(const ValueDef& input, SharedNames* shared) {
  if (scope_.values.contains(input.name))
    throw InputError({.cause = concat("the model has two inputs named '", input.name, "'")});
  if (!input.type.wrappers.empty() || !input.type.element) return add_container(input);
  const TensorType type{*input.type.element, input_shape(input, model_, options_, sizes_, shared)};
  scope_.values.emplace(input.name, add_parameter(input.name, type));
  if (const auto initializer = model_.graph.initializers.find(input.name);
      initializer != model_.graph.initializers.end()) {
    check_default(input.name, type, initializer->second);
    importer_.builder().graph().input_defaults.insert(*initializer);
  }
}

void InputBinder::add_container(const ValueDef& input) {
  std::optional<ContainerPort> port = declared_container(input, importer_.builder().graph().input_names.size(), model_);
  if (!port) {
    throw InputError({concat("input '", input.name, "'"),
                      concat("its type is ", describe(input.type),
                             ", but an input must be a tensor of real numbers or strings, a sequence of those, an "
                             "optional one of either, or a map from int64 or strings")});
  }
  const bool is_tensor = port->kind == ContainerKind::kTensor;
  const bool has_rank = input.type.shape || options_.input_shapes.contains(input.name);
  if (is_tensor || (port->kind == ContainerKind::kSequence && has_rank)) {
    port->shape.emplace();
    for (const Expr& extent : input_shape(input, model_, options_, sizes_, nullptr))
      port->shape->push_back(extent.as_integer().value_or(-1));
  }
  Dims dims{-1};
  if (is_tensor) dims.append_range(port->shape.value());
  scope_.values.emplace(input.name, add_parameter(input.name, {port->element, shape_of_part(input.name, dims)}));
  containers_.push_back(*port);
}

ContainerPorts InputBinder::bind_containers() {
  for (const ContainerPort& port : containers_) {
    Tensors parts{std::get<Tensor>(scope_.values.at(port.name))};
    if (port.kind == ContainerKind::kMap) {
      parts.push_back(add_parameter(port.second_part, {port.keys.type(), parts[0].shape}));
    } else if (port.kind == ContainerKind::kSequence) {
      Dims dims(port.is_optional ? 2 : 1, -1);
      dims.push_back(port.shape ? std::ssize(*port.shape) : -1);
      parts.push_back(add_parameter(port.second_part, {DType::kInt64, shape_of_part(port.second_part, dims)}));
    }
    for (const auto& [name, absent] : port.is_optional ? parts_of(port, std::nullopt) : NamedArrays{})
      importer_.builder().graph().input_defaults.emplace(name, absent);
    importer_.lower_as_node({.name = port.name, .op_type = "Input", .inputs = {port.name}, .outputs = {port.name}},
                            scope_,
                            [&](const Node& node) { scope_.values[port.name] = value_from_parts(node, port, parts); });
  }
  return containers_;
}

Tensor InputBinder::add_parameter(const std::string& name, const TensorType& type) {
  check_tensor_size(concat("input '", name, "'"), type);
  Tensor parameter = importer_.builder().parameter(type);
  Graph& graph = importer_.builder().graph();
  graph[parameter.id].name = name;
  graph.input_names.push_back(name);
  return parameter;
}

}  // namespace tilewright::frontend
