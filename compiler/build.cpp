#include "compiler/build.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "compiler/accelerated.h"
#include "link/link.h"
#include "schedules/space/space.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

CompiledModel compile(const Model& model, const Recipe& recipe, const Target& target, const BuildOptions& options) {
  if (model.offload) {
    return compile({.hash = model.hash, .graph = graph_with_streams(model, recipe), .typical = model.typical}, {},
                   model.host, options);
  }
  const auto lower = [&](const Workload& workload) {
    const Space space(workload, target);
    const auto chosen = recipe.schedules.find(workload.id());
    return space.lower(chosen == recipe.schedules.end() ? space.default_schedule() : chosen->second);
  };
  return compile_model(
      {model.graph, assign_layouts(model.graph, recipe.layout_policy, target.vector_bytes), model.typical, lower},
      target, {options.name, to_hex(model.hash)});
}

std::string as_make_word(const std::string& path) {
  std::string word;
  for (const char c : std::filesystem::absolute(path).string()) {
    if (c == ' ' || c == '#') word += '\\';
    if (c == '$') word += '$';
    word += c;
  }
  return word;
}

void write_depfile(const Model& model, const std::string& library_path, const std::string& path) {
  std::string rule = as_make_word(library_path) + ":";
  for (const std::string& file : model_files(model.path)) rule += " " + as_make_word(file);
  File depfile = File::pending(path);
  depfile.append(rule + "\n");
  depfile.publish();
}

}  // namespace

BuildSummary build_library(const Model& model, const Recipe& recipe, const Target& target, const std::string& path,
                           const BuildOptions& options) {
  check_destination(path, options);
  const CompiledModel compiled = compile(model, recipe, target, options);
  const bool is_static = path.ends_with(".a");
  File library = File::pending(path, is_static ? 0666 : 0777);
  is_static ? link_static_library(compiled, library) : link_shared_library(compiled, library);
  if (!options.depfile.empty()) write_depfile(model, path, options.depfile);
  if (const std::string header = header_path(path); !header.empty()) write_file(header, compiled.header);
  library.publish();
  return {header_path(path), compiled.kernel_count, compiled.weight_bytes, library.size()};
}

File build_in_memory(const Model& model, const Recipe& recipe, const Target& target) {
  File library = File::in_memory();
  link_shared_library(compile(model, recipe, target, {}), library);
  return library;
}

std::string header_path(const std::string& path) {
  if (destination_of(path).is_stream && !path.ends_with(".so") && !path.ends_with(".a")) return "";
  return std::filesystem::path(path).replace_extension(".h");
}

void check_destination(const std::string& path, const BuildOptions& options) {
  check_prefix(options.name);
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  const std::string fix = "end its name in .so, or in .a for a static one";
  for (const char* other : {".h", ".onnx", ".db", ".jsonl", ".json", ".npz"}) {
    if (extension == other) throw InputError({path, concat("a library cannot be a ", other, " file"), fix});
  }
  for (const char* foreign : {".dll", ".lib", ".exe", ".pyd", ".dylib", ".wasm"}) {
    if (extension == foreign)
      throw InputError(
          {path, concat("a ", foreign, " file is for another system, and libraries are built only for Linux"), fix});
  }
}

}  // namespace tilewright
