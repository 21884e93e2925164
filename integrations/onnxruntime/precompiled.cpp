#include "integrations/onnxruntime/precompiled.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "support/files.h"
#include "support/format.h"
#include "support/hash.h"
#include "support/version.h"

namespace tilewright::provider {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOperator = "EPContext";
constexpr const char* kDomain = "com.microsoft";

template <typename T>
T attribute_of(const Ort::ConstNode& node, const std::string& name, T otherwise = {}) {
  if (Ort::ConstOpAttr attribute; node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr)
    require(attribute.GetValue(otherwise));
  return otherwise;
}

std::string checksum(std::string_view library) { return to_hex(hash_text(library)); }

// As ONNX Runtime names it.
fs::path precompiled_model_path(const Ort::ConstGraph& graph, const PrecompiledOptions& options) {
  if (!options.model_path.empty()) return options.model_path;
  if (graph.GetModelPath().empty()) {
    throw InputError({kName, "the precompiled model has no path, so its library cannot go beside it",
                      "set ep.context_file_path, or ep.context_embed_mode to 1"});
  }
  return fs::path(graph.GetModelPath()).replace_extension().concat("_ctx.onnx");
}

PrecompiledLibrary embedded(std::string_view library) {
  File file = File::in_memory();
  file.append(library);
  std::string path = file.proc_path();
  return {std::move(file), std::move(path)};
}

PrecompiledLibrary beside(const fs::path& model, const fs::path& name) {
  if (name.is_absolute() || std::ranges::contains(name, fs::path(".."))) {
    throw InputError({model.string(), concat("its library '", printable(name.string()), "' is outside its folder"),
                      "compile the model again"});
  }
  if (model.empty()) {
    throw InputError({kName, concat("a model given as bytes has no folder for its library '", name.string(), "'"),
                      "set ep.context_file_path to the model's path"});
  }
  const std::string path = model.parent_path() / name;
  return {File::open(path), path};
}

}  // namespace

bool is_precompiled(const Ort::ConstNode& node) {
  return node.GetOperatorType() == kOperator && node.GetDomain() == kDomain &&
         attribute_of<std::string>(node, "source") == kName;
}

Ort::Node save_precompiled(const File& library, const Ort::ConstNode& fused, const Ort::ConstGraph& graph,
                           const PrecompiledOptions& options) {
  const MappedFile mapped = map_file(library.proc_path());
  const std::string sum = checksum(mapped.text());
  std::string file_name;
  if (!options.embeds) {
    const fs::path model = precompiled_model_path(graph, options);
    file_name = concat(model.stem().string(), "_", sum, ".so");
    File copy = File::pending(model.parent_path() / file_name, 0777);
    copy.append(mapped.text());
    copy.publish();
  } else if (!std::in_range<int>(mapped.size)) {
    throw InputError({kName, "a library of 2 GB or more cannot be embedded", "set ep.context_embed_mode to 0"});
  }

  std::vector<Ort::OpAttr> attributes;
  const auto add_text = [&](const char* name, std::string_view text) {
    attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  const std::int64_t embed_mode = options.embeds ? 1 : 0;
  attributes.emplace_back("embed_mode", &embed_mode, 1, ORT_OP_ATTR_INT);
  add_text("ep_cache_context", options.embeds ? mapped.text() : file_name);
  add_text("source", kName);
  add_text("ep_sdk_version", tool_version());
  add_text("partition_name", options.node_prefix + fused.GetName());
  add_text("notes", sum);
  return {kOperator,
          kDomain,
          options.node_prefix + fused.GetName(),
          names_of(fused.GetInputs()),
          names_of(fused.GetOutputs()),
          attributes};
}

PrecompiledLibrary open_precompiled(const Ort::ConstGraph& graph, const std::string& model_path) {
  const Ort::ConstNode node = graph.GetNodes().at(0);
  const std::string model = graph.GetModelPath().empty() ? model_path : graph.GetModelPath();
  const auto context = attribute_of<std::string>(node, "ep_cache_context");
  const bool embeds = attribute_of<std::int64_t>(node, "embed_mode", 1) == 1;
  PrecompiledLibrary library = embeds ? embedded(context) : beside(model, context);
  if (to_hex(hash_file(library.file.proc_path(), 0)) != attribute_of<std::string>(node, "notes")) {
    throw InputError({embeds ? model : library.path, "the precompiled library is damaged, or is another model's",
                      "copy or compile the model again"});
  }
  return library;
}

}  // namespace tilewright::provider
