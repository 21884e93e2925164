#include "frontend/onnx/import.h"

#include <map>
#include <set>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/limits.h"
#include "frontend/tensors/tensor_files.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"

namespace tilewright {
namespace frontend {
namespace {

// The nodes of a model, each function's once.
struct Census {
  std::int64_t node_count = 0;
  std::map<std::pair<std::string, std::string>, Names> unsupported;
  std::set<std::string> functions_seen;

  explicit Census(const ModelDef& model) {
    for (std::vector<const GraphDef*> pending{&model.graph}; !pending.empty();) {
      const GraphDef& graph = *pending.back();
      pending.pop_back();
      for (const NodeDef& node : graph.nodes) {
        ++node_count;
        if (!is_supported(model, node)) {
          unsupported[{node.domain.empty() ? "ai.onnx" : node.domain, node.op_type}].push_back(node.name);
        }
        pending.append_range(subgraphs_of(node));
        const auto function = model.functions.find(function_key(node.domain, node.op_type, node.overload));
        if (function != model.functions.end() && functions_seen.insert(function->first).second) {
          pending.push_back(&function->second.body);
        }
      }
    }
  }
};

// With each function's nodes counted anew at every call. The count stops growing past the limit.
class ExpandedCount {
 public:
  explicit ExpandedCount(const ModelDef& model) : model_(model) {}

  std::int64_t of(const GraphDef& graph, int depth = 0) {
    // The importer has a message of its own for deep nesting and for recursion.
    if (const auto [known, is_new] = counts_.emplace(&graph, 0); !is_new || depth > kDeepestNesting) {
      return known->second;
    }
    std::int64_t count = std::ssize(graph.nodes);
    for (const NodeDef& node : graph.nodes) {
      for (const GraphDef* subgraph : subgraphs_of(node)) count += of(*subgraph, depth + 1);
      const auto function = model_.functions.find(function_key(node.domain, node.op_type, node.overload));
      if (function != model_.functions.end()) count += of(function->second.body, depth + 1);
    }
    return counts_[&graph] = std::min(count, kMostNodes + 1);
  }

 private:
  const ModelDef& model_;
  std::map<const GraphDef*, std::int64_t> counts_;
};

void check_node_count(const ModelDef& model, const std::string& path) {
  if (ExpandedCount(model).of(model.graph) <= kMostNodes) return;
  throw InputError(
      {path, concat("with its functions expanded, the model has more nodes than the limit of ", kMostNodes)});
}

void check_operators(const ModelDef& model, const std::string& path) {
  const Census census(model);
  if (census.unsupported.empty()) return;
  std::string cause = "the model has unsupported operators:";
  for (const auto& [key, nodes] : census.unsupported) {
    cause += concat("\n  ", key.second, " (domain ", key.first, "): ", nodes.size(),
                    nodes.size() == 1 ? " node, '" : " nodes, such as '", nodes.front(), "'");
  }
  throw InputError(
      {path, cause, "export the model with the operators of docs/operators.md, or define these as functions in it"});
}

// Those that the caller must give, then those that have a default.
std::vector<ValueDef> callers_inputs(const ModelDef& model, const ImportOptions& options) {
  std::vector<ValueDef> required;
  std::vector<ValueDef> defaulted;
  for (const ValueDef& input : model.graph.inputs) {
    (model.graph.initializers.contains(input.name) ? defaulted : required).push_back(input);
  }
  if (model.ir_version >= 4 && !options.freeze_initializers) required.append_range(defaulted);
  return required;
}

std::string extent_name(const ValueDef& input, const DeclaredExtent& extent, std::size_t axis) {
  return extent.name.empty() ? concat(input.name, "[", axis, "]") : extent.name;
}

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
    throw InputError({"--dim", concat("no input has a dimension named '", name, "'"),
                      names.empty() ? "leave the option out" : concat("use one of: ", join(names, ", "))});
  }
}

// The sizes that the options fix. A shape given for one input fixes its named dimensions in the others too.
SizeValues fixed_sizes(const std::vector<ValueDef>& inputs, const ImportOptions& options) {
  check_dim_names(inputs, options.dims);
  SizeValues sizes = options.dims;
  for (const auto& [name, dims] : options.input_shapes) {
    const auto input = std::ranges::find(inputs, name, &ValueDef::name);
    if (input == inputs.end()) {
      Names names;
      for (const ValueDef& other : inputs) names.push_back(other.name);
      throw InputError({"--input-shapes", concat("the model has no input named '", name, "'"),
                        concat("use one of: ", join(names, ", "))});
    }
    const auto& declared = input->type.shape;
    if (!declared) continue;
    const std::string given = concat("input '", name, "' is given the shape [", join(dims, ","), "], but ");
    const Problem misfit{"--input-shapes", concat(given, "the model declares ", describe(input->type))};
    if (declared->size() != dims.size()) throw InputError(misfit);
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      const DeclaredExtent& extent = (*declared)[axis];
      if (extent.value && *extent.value != dims[axis]) throw InputError(misfit);
      if (extent.value) continue;
      const auto [size, is_new] = sizes.emplace(extent_name(*input, extent, axis), dims[axis]);
      if (options.dims.contains(size->first) && size->second != dims[axis]) {
        throw InputError({"--input-shapes", concat(given, "--dim sets ", size->first, " to ", size->second)});
      }
    }
  }
  return sizes;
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
    throw InputError(
        {concat("input '", input.name, "'"), "the model declares no shape for it, not even a rank",
         concat("give one, for example --input-shapes ", input.name, ":1x3x224x224, or a sample with --inputs")});
  }
  Shape shape;
  for (const DeclaredExtent& extent : *input.type.shape) {
    const std::string name = extent_name(input, extent, shape.size());
    if (extent.value) {
      shape.emplace_back(*extent.value);
    } else {
      shape.push_back(sizes.contains(name) ? Expr(sizes.at(name)) : symbol_for(name));
    }
  }
  return shape;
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
       "use --freeze-initializers to take the initializer as a constant"});
}

// An input that declares no rank takes that of its sample, and its extents stay open.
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

// Makes the graph's parameters, and gives the scope that names them.
Scope bind_inputs(const ModelDef& model, const ImportOptions& options, Importer& importer) {
  const std::vector<ValueDef> inputs = callers_inputs(model, options);
  const SizeValues sizes = fixed_sizes(inputs, options);
  Graph& graph = importer.builder().graph();
  Scope scope{.opsets = &model.opsets};
  for (const ValueDef& input : inputs) {
    const TensorType type = input_type(input, model, options, sizes);
    const Tensor parameter = importer.builder().parameter(type);
    if (!scope.values.emplace(input.name, parameter).second) {
      throw InputError({.cause = concat("the model has two inputs named '", input.name, "'")});
    }
    graph[parameter.id].name = input.name;
    graph.input_names.push_back(input.name);
    if (const auto initializer = model.graph.initializers.find(input.name);
        initializer != model.graph.initializers.end()) {
      check_default(input.name, type, initializer->second);
      graph.input_defaults.insert(*initializer);
    }
  }
  return scope;
}

Graph import_main_graph(const ModelDef& model, const ImportOptions& options) {
  Importer importer(model);
  Graph& graph = importer.builder().graph();
  graph.metadata = model.metadata;
  importer.recorded_nodes = options.recorded_nodes;
  Tensors outputs;
  for (const Value& value : importer.import_graph(model.graph, bind_inputs(model, options, importer))) {
    const std::string& name = model.graph.outputs[outputs.size()].name;
    if (!std::holds_alternative<Tensor>(value)) {
      throw InputError({concat("output '", name, "'"),
                        "it is a sequence, an optional or a map, but a model's outputs must be tensors"});
    }
    outputs.push_back(std::get<Tensor>(value));
    graph.output_names.push_back(name);
  }
  return std::move(importer.builder()).finish(outputs);
}

std::vector<InputError> problems_of(const ModelDef& model, const ImportOptions& options) {
  try {
    Importer importer(model);
    return importer.problems_of(model.graph, bind_inputs(model, options, importer));
  } catch (const InputError& error) {
    return {error};
  }
}

// `first` together with whatever else is wrong, so that nobody mends a model one message at a time.
InputError with_other_problems(const InputError& first, const ModelDef& model, const ImportOptions& options) {
  constexpr std::size_t kMostShown = 20;
  Names messages{first.what()};
  for (const InputError& problem : problems_of(model, options)) {
    if (problem.what() != messages.front()) messages.emplace_back(problem.what());
  }
  const std::size_t count = messages.size();
  if (count == 1) return first;
  messages.resize(std::min(count, kMostShown));
  if (count > kMostShown) messages.push_back(concat("and ", count - kMostShown, " more"));
  return InputError({.cause = concat("the model has ", count, " problems:\n", join(messages, "\n"))});
}

std::vector<DeclaredValue> declared_values(const std::vector<ValueDef>& values) {
  std::vector<DeclaredValue> declared;
  declared.reserve(values.size());
  for (const ValueDef& value : values) declared.push_back({value.name, describe(value.type)});
  return declared;
}

}  // namespace
}  // namespace frontend

Graph import_model(const std::string& path, const ImportOptions& options) {
  frontend::ModelDef model = frontend::read_model(path);
  frontend::check_node_count(model, path);
  frontend::take_ranks_from_samples(model, options);
  try {
    frontend::check_operators(model, path);
    return frontend::import_main_graph(model, options);
  } catch (const InputError& error) {
    throw frontend::with_other_problems(error, model, options);
  }
}

std::vector<std::string> model_files(const std::string& path) {
  std::vector<std::string> files{path};
  // Every external tensor has this key, and looking for it is much quicker than parsing.
  if (map_file(path).text().contains("\x08location")) files.append_range(frontend::read_model(path).weight_files);
  return files;
}

std::uint64_t model_hash(const std::string& path) {
  std::uint64_t hash = 0;
  for (const std::string& file : model_files(path)) hash = hash_text(map_file(file).text(), hash);
  return hash;
}

ModelSummary summarise_model(const std::string& path) {
  const frontend::ModelDef model = frontend::read_model(path);
  const frontend::Census census(model);
  ModelSummary summary{.ir_version = model.ir_version,
                       .opset = model.opsets.contains("") ? model.opsets.at("") : 0,
                       .producer = model.producer,
                       .node_count = census.node_count,
                       .inputs = frontend::declared_values(frontend::callers_inputs(model, {})),
                       .outputs = frontend::declared_values(model.graph.outputs)};
  for (const auto& [key, nodes] : census.unsupported) summary.unsupported.push_back({key.first, key.second, nodes});
  return summary;
}

}  // namespace tilewright
