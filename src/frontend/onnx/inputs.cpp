#include "frontend/onnx/inputs.h"

#include <set>

#include "frontend/onnx/limits.h"
#include "frontend/tensors/tensor_files.h"

namespace tilewright::frontend {
namespace {

// Names such as i0 and r1 belong to the axes of stages, and #0 to a size that depends on data.
Expr symbol_for(const std::string& name) {
  const bool is_reserved = name.size() > 1 && std::string_view("ir#").contains(name[0]) &&
                           name.find_first_not_of("0123456789", 1) == std::string::npos;
  return size_symbol(is_reserved ? name + "'" : name);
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

Shape input_shape(const ValueDef& input, const ModelDef& model, const ImportOptions& options, const SizeValues& sizes) {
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
  return declared_shape(input, sizes);
}

TensorType input_type(const ValueDef& input, const ModelDef& model, const ImportOptions& options,
                      const SizeValues& sizes) {
  const std::string where = concat("input '", input.name, "'");
  if (!input.type.wrappers.empty() || !input.type.element) {
    throw InputError({where, concat("its type is ", describe(input.type),
                                    ", but a model's inputs must be tensors of real numbers or strings")});
  }
  TensorType type{*input.type.element, input_shape(input, model, options, sizes)};
  check_tensor_size(where, type);
  return type;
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
  bool lacks_a_rank = false;
  for (const ValueDef& input : callers_inputs(model, options)) {
    names.push_back(input.name);
    lacks_a_rank |= !input.type.shape && !model.graph.initializers.contains(input.name);
  }
  if (!lacks_a_rank || options.sample_inputs.empty()) return;
  for (const auto& [name, array] : match_names(read_tensors(options.sample_inputs), names)) {
    auto& shape = std::ranges::find(model.graph.inputs, name, &ValueDef::name)->type.shape;
    if (!shape && !options.input_shapes.contains(name)) shape.emplace(array.dims().size());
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

Shape declared_shape(const ValueDef& value, const SizeValues& sizes) {
  Shape shape;
  for (const DeclaredExtent& extent : *value.type.shape) {
    const std::string name = extent_name(value, extent, shape.size());
    if (extent.value) {
      shape.emplace_back(*extent.value);
    } else {
      shape.push_back(sizes.contains(name) ? Expr(sizes.at(name)) : symbol_for(name));
    }
  }
  return shape;
}

void bind_input(const ValueDef& input, const ModelDef& model, const ImportOptions& options, const SizeValues& sizes,
                GraphBuilder& builder, Scope& scope) {
  const TensorType type = input_type(input, model, options, sizes);
  const Tensor parameter = builder.parameter(type);
  if (!scope.values.emplace(input.name, parameter).second) {
    throw InputError({.cause = concat("the model has two inputs named '", input.name, "'")});
  }
  Graph& graph = builder.graph();
  graph[parameter.id].name = input.name;
  graph.input_names.push_back(input.name);
  if (const auto initializer = model.graph.initializers.find(input.name);
      initializer != model.graph.initializers.end()) {
    check_default(input.name, type, initializer->second);
    graph.input_defaults.insert(*initializer);
  }
}

}  // namespace tilewright::frontend
