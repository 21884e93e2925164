#include "compiler/guard/file_guard.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

#include "compiler/outputs.h"
#include "frontend/onnx/import.h"
#include "frontend/tensors/tensor_files.h"
#include "link/dll/dll.h"
#include "quantise/calibration.h"
#include "support/destination.h"
#include "support/error.h"
#include "support/text.h"
#include "target/fleet.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

// Those that exist, in order of their names.
std::vector<std::string> series_in(const std::string& folder, const std::string& stem, const std::string& extension) {
  std::vector<std::string> files;
  std::error_code no_folder;
  for (const fs::path& file : fs::directory_iterator(folder, no_folder)) {
    const std::string name = file.stem();
    if (file.extension() == extension && name.starts_with(stem) &&
        name.find_first_not_of("0123456789", stem.size()) == std::string::npos) {
      files.push_back(file);
    }
  }
  std::ranges::sort(files);
  return files;
}

// Nothing if the input is broken, which the command itself explains before it writes anything.
std::vector<std::string> files_if_sound(const auto& list, const std::string& path) {
  try {
    return list(path);
  } catch (const InputError&) {
    return {};
  }
}

bool exists_as_file(const std::string& path) {
  std::error_code unreachable;
  return fs::is_regular_file(path, unreachable);
}

// Also for two names of a file that does not exist yet.
bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code missing;
  if (fs::exists(a, missing) || fs::exists(b, missing)) return fs::equivalent(a, b, missing);
  const auto place = [](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(destination_of(path).path));
  };
  return place(a) == place(b);
}

}  // namespace

FileGuard& FileGuard::uses(const std::string& model, const CompilerOptions& options) {
  const AcceleratorOptions& accelerator = options.accelerator;
  reads(model, "the model");
  reads(options.log, "the tuning log");
  reads(options.model.inputs, "the file that holds the inputs");
  for (const std::string& target : target_names(options.machine.target)) {
    if (names_target_file(target)) reads(target, "the target's file");
  }
  if (names_target_file(options.machine.host)) reads(options.machine.host, "the host's file");
  reads(options.machine.driver, "the driver");
  const bool saves_scales = !options.calibrate.empty() && !accelerator.scales.empty();
  // The models of a suite may share one file of scales.
  if (saves_scales && !std::ranges::contains(outputs_, accelerator.scales, &Output::path))
    writes(Term::kScales, accelerator.scales);
  if (!saves_scales) reads(accelerator.scales, "the file of scales");
  if (!model.empty()) models_.push_back(model);
  if (!options.calibrate.empty()) {
    for (const std::string& sample : files_if_sound(calibration_samples, options.calibrate))
      reads(sample, "a sample for calibration");
  }
  return *this;
}

FileGuard& FileGuard::reads(const std::string& path, const std::string& role) {
  if (path.empty()) return *this;
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) inputs_.push_back({path, role});
  for (const std::string& file : series_in(path, "input_", ".pb")) inputs_.push_back({file, role});
  return *this;
}

FileGuard& FileGuard::writes(const Message& option, const std::string& path, const OutputTraits& traits) {
  if (!path.empty()) outputs_.push_back({option, path, traits});
  return *this;
}

FileGuard& FileGuard::writes_library(const std::string& path, const CompilerOptions& options) {
  if (path.empty()) return *this;
  writes(library_option_, path);
  const OutputTraits beside{.fix = "move it away, or give the library another name"};
  writes("the library's header", path_beside(path, ".h"), beside);
  writes("the import library", import_library_beside(path), beside);
  if (!options.calibrate.empty() && !options.budget && options.accelerator.scales.empty())
    writes("the library's scales", path_beside(path, kScalesExtension), beside);
  return *this;
}

FileGuard& FileGuard::writes_tensors(const std::string& option, const std::string& path) {
  return path.empty() || is_tensor_file(path) ? writes(option, path) : writes_series(option, path, "output_", ".pb");
}

FileGuard& FileGuard::writes_series(const std::string& option, const std::string& folder, const std::string& stem,
                                    const std::string& extension) {
  outputs_.push_back({option, folder, {.makes_folders = true}, true});
  for (const std::string& file : series_in(folder, stem, extension))
    writes(option, file, {.fix = "name another folder"});
  return *this;
}

void FileGuard::check() {
  // Finding a model's weights takes a pass over its file, which is of use only if something would be replaced.
  if (std::ranges::any_of(outputs_, [](const Output& output) { return exists_as_file(output.path); })) {
    for (const std::string& model : models_) {
      for (const std::string& file : files_if_sound(model_files, model)) reads(file, "the model's file of weights");
    }
  }
  for (const Output& output : outputs_) {
    check_place(output);
    const Destination destination = destination_of(output.path);
    if (!destination.is_stream) check_losses(output);
    if (destination.descriptor == STDOUT_FILENO) on_standard_output_();
  }
}

void FileGuard::check_place(const Output& output) {
  const std::string& path = output.path;
  const Destination destination = destination_of(path);
  if (output.is_folder && fs::exists(path) && !fs::is_directory(path))
    throw InputError({path, say("this is a file, and ", output.option, " needs a folder"), "name a folder"});
  if (!output.is_folder && (fs::is_directory(path) || !fs::path(path).has_filename()))
    throw InputError({path, "this is a folder", "name a file"});

  const fs::path folder = output.is_folder ? fs::path(path) : fs::path(destination.path).parent_path();
  if (!folder.empty() && !fs::exists(folder)) {
    if (output.traits.makes_folders) return;
    throw InputError({path, concat("the folder '", folder.string(), "' does not exist"), "create it first"});
  }
  // A file that is never published shows whether one can be written, and leaves no trace.
  File::pending(output.is_folder ? (folder / ".probe").string() : path);
}

void FileGuard::check_losses(const Output& output) const {
  const auto refuse = [&](const std::string& what) {
    throw InputError(
        {output.path, say("this is ", what, ", and ", output.option, " would replace it"), output.traits.fix});
  };
  // A name and a folder say something too, and those of a link are not those of its file.
  for (const std::string& path : std::set{output.path, destination_of(output.path).path}) {
    const std::optional<PreciousFile> precious = as_precious(path);
    if (precious && precious->kind != output.traits.kind) refuse(precious->description);
  }
  for (const auto& [path, role] : inputs_) {
    if (is_same_file(path, output.path)) refuse(role);
  }
  for (const Output& earlier : std::span(outputs_.data(), &output)) {
    if (is_same_file(earlier.path, output.path))
      throw InputError({output.path, say(earlier.option, " and ", output.option, " would both be written here"),
                        "give each a name of its own"});
  }
}

}  // namespace tilewright
