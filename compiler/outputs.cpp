#include "compiler/outputs.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "link/dll/dll.h"
#include "support/destination.h"
#include "support/files.h"

namespace tilewright {
namespace {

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
  for (const std::string& file : model_files(model.source)) rule += " " + as_make_word(file);
  File depfile = File::pending(path);
  depfile.append(rule + "\n");
  depfile.publish();
}

}  // namespace

BuildResult write_library(const CompiledModel& compiled, const Model& model, const std::string& path,
                          const BuildOptions& options) {
  const bool is_static = path.ends_with(".a");
  File library = File::pending(path, is_static ? 0666 : 0777);
  if (const std::string beside = import_library_beside(path); !beside.empty()) {
    link_dll(compiled, path, library);
    File imports = File::pending(beside);
    write_import_library(compiled, path, imports);
    imports.publish();
  } else {
    is_static ? link_static_library(compiled, library) : link_shared_library(compiled, library);
  }
  if (!options.depfile.empty()) write_depfile(model, path, options.depfile);
  const std::string header = path_beside(path, ".h");
  if (!header.empty()) write_file(header, compiled.header);
  library.publish();
  return {header, compiled.kernel_count, compiled.weight_bytes, library.size()};
}

std::string path_beside(const std::string& library, const std::string& extension) {
  if (destination_of(library).is_stream && !library.ends_with(".so") && !library.ends_with(".a")) return "";
  return std::filesystem::path(library).replace_extension(extension);
}

void check_destination(const std::string& path, const BuildOptions& options) {
  check_prefix(options.name);
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  const std::string fix = "end its name in .so, in .a for a static one, or in .dll for Windows";
  for (const char* other : {".h", ".onnx", ".db", ".jsonl", ".json", ".npz"}) {
    if (extension == other) throw InputError({path, concat("a library cannot be a ", other, " file"), fix});
  }
  for (const char* foreign : {".lib", ".exe", ".pyd", ".dylib", ".wasm"}) {
    if (extension == foreign)
      throw InputError({path, concat("Tilewright builds no ", foreign, " file as a library"), fix});
  }
}

}  // namespace tilewright
