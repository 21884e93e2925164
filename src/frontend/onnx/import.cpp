#include "frontend/onnx/import.h"

#include "frontend/onnx/census.h"
#include "frontend/onnx/importer.h"
#include "frontend/onnx/inputs.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"

namespace tilewright {
namespace frontend {
namespace {

void check_operators(const ModelDef& model, const std::string& path) {
  const Census census(model, model.graph);
  if (census.unsupported.empty()) return;
  std::string cause = "the model has unsupported operators:";
  for (const auto& [key, nodes] : census.unsupported) {
    cause += concat("\n  ", key.second, " (domain ", key.first, "): ", nodes.size(),
                    nodes.size() == 1 ? " node, '" : " nodes, such as '", nodes.front(), "'");
  }
  throw InputError(
      {path, cause, "export the model with the operators of docs/operators.md, or define these as functions in it"});
}

// Makes the graph's parameters, and gives the scope that names them.
Scope bind_inputs(const ModelDef& model, const ImportOptions& options, Importer& importer) {
  const std::vector<ValueDef> inputs = callers_inputs(model, options);
  const SizeValues sizes = fixed_sizes(inputs, options);
  Scope scope{.opsets = &model.opsets};
  for (const ValueDef& input : inputs) bind_input(input, model, options, sizes, importer.builder(), scope);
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
  Message list = first.message();
  std::size_t count = 1;
  for (const InputError& problem : problems_of(model, options)) {
    if (problem.message() != first.message() && ++count <= kMostShown) list += say("\n", problem.message());
  }
  if (count == 1) return first;
  if (count > kMostShown) list += concat("\nand ", count - kMostShown, " more");
  return InputError({.cause = say("the model has ", count, " problems:\n", list)});
}

std::vector<DeclaredValue> declared_values(const std::vector<ValueDef>& values) {
  std::vector<DeclaredValue> declared;
  declared.reserve(values.size());
  for (const ValueDef& value : values) declared.push_back({value.name, describe(value.type)});
  return declared;
}

}  // namespace
}  // namespace frontend

ModelSource ModelSource::from_bytes(std::string bytes, std::string name, std::string weights_folder) {
  ModelSource source;
  source.path = std::move(name);
  source.bytes = std::make_shared<const std::string>(std::move(bytes));
  source.weights_folder = std::move(weights_folder);
  return source;
}

Graph import_model(const ModelSource& source, const ImportOptions& options) {
  frontend::ModelDef model = frontend::read_model(source);
  frontend::check_node_count(model, source.path);
  frontend::take_ranks_from_samples(model, options);
  try {
    frontend::check_operators(model, source.path);
    return frontend::import_main_graph(model, options);
  } catch (const InputError& error) {
    throw frontend::with_other_problems(error, model, options);
  }
}

std::vector<std::string> model_files(const ModelSource& source) {
  std::vector<std::string> files;
  if (!source.bytes) files.push_back(source.path);
  // Every external tensor has this key, and looking for it is much quicker than parsing.
  constexpr std::string_view kLocation = "\x08location";
  if (source.bytes ? source.bytes->contains(kLocation) : map_file(source.path).text().contains(kLocation)) {
    files.append_range(frontend::read_model(source).weight_files);
  }
  return files;
}

std::uint64_t model_hash(const ModelSource& source) {
  std::uint64_t hash = source.bytes ? hash_text(*source.bytes) : 0;
  for (const std::string& file : model_files(source)) hash = hash_file(file, hash);
  for (const auto& [location, bytes] : source.lent_weights) hash = hash_text(bytes, hash);
  return hash;
}

ModelSummary summarise_model(const ModelSource& source) {
  const frontend::ModelDef model = frontend::read_model(source);
  const frontend::Census census(model, model.graph);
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
