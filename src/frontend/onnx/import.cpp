#include "frontend/onnx/import.h"

#include <ranges>

#include "frontend/onnx/census.h"
#include "frontend/onnx/importer.h"
#include "frontend/onnx/inputs.h"
#include "frontend/onnx/shared_names.h"
#include "frontend/operators/control/boundary.h"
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

// Makes the graph's parameters, and names them in the scope.
ContainerPorts bind_inputs(const ModelDef& model, const ImportOptions& options, Importer& importer, Scope& scope,
                           SharedNames* shared) {
  InputBinder binder(model, options, importer, scope);
  for (const ValueDef& input : callers_inputs(model, options)) binder.bind(input, shared);
  return binder.bind_containers();
}

SharedNames survey_names(const ModelDef& model, const ImportOptions& options) {
  SharedNames shared;
  try {
    Importer importer(model);
    Scope scope{.opsets = &model.opsets};
    bind_inputs(model, options, importer, scope, &shared);
    importer.shared_names = &shared;
    if (!shared.are_all_unified()) importer.survey(model.graph, std::move(scope));
  } catch (const InputError&) {
    shared.unify_all();  // The real import may do better for knowing that, or else gives the error.
  }
  shared.restart();
  return shared;
}

// Names the outputs in the graph, and describes those that are no plain tensors.
Tensors output_tensors(const ModelDef& model, const Values& values, Importer& importer, ContainerPorts& containers) {
  Tensors tensors;
  std::vector<std::pair<std::string, Tensor>> second_parts;
  Names& names = importer.builder().graph().output_names;
  for (const auto& [output, value] : std::views::zip(model.graph.outputs, values)) {
    names.push_back(output.name);
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      tensors.push_back(*tensor);
      continue;
    }
    ContainerPort port{.name = output.name, .role = TensorRole::kOutput, .position = tensors.size()};
    Tensors parts;
    importer.lower_as_node({.name = output.name, .op_type = "Output", .outputs = {output.name}},
                           {.opsets = &model.opsets},
                           [&](const Node& node) { parts = parts_of_output(node, value, output.type, port); });
    tensors.push_back(parts.front());
    if (parts.size() > 1) {
      port.second_part = second_part_name(port, model.graph.outputs);
      second_parts.emplace_back(port.second_part, parts.back());
    }
    if (port.kind != ContainerKind::kTensor || port.is_optional) containers.push_back(std::move(port));
  }
  names.append_range(second_parts | std::views::keys);
  tensors.append_range(second_parts | std::views::values);
  return tensors;
}

Graph import_main_graph(const ModelDef& model, const ImportOptions& options) {
  SharedNames shared = survey_names(model, options);
  Importer importer(model);
  importer.recorded_nodes = options.recorded_nodes;
  Scope scope{.opsets = &model.opsets};
  ContainerPorts containers = bind_inputs(model, options, importer, scope, &shared);
  const Tensors outputs =
      output_tensors(model, importer.import_graph(model.graph, std::move(scope)), importer, containers);
  Graph graph = std::move(importer.builder()).finish(outputs);
  graph.metadata = model.metadata;
  describe_containers(containers, graph.metadata);
  return graph;
}

std::vector<InputError> problems_of(const ModelDef& model, const ImportOptions& options) {
  try {
    Importer importer(model);
    Scope scope{.opsets = &model.opsets};
    bind_inputs(model, options, importer, scope, nullptr);
    return importer.problems_of(model.graph, std::move(scope));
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
