// Keeps a slip of the user from costing a file. Before any work, a client lists what it reads and writes:
//
//   guard.uses(model, options).reads(program, "the program").writes(trace_option, trace).check();
//
// `check` throws InputError if an output cannot be written, or would replace an input, another output, or a file that
// precious_files.h recognises. Files are compared by identity, so no link or other spelling hides one. An empty
// path is an option that was not given.
#pragma once

#include <string>
#include <vector>

#include "compiler/guard/precious_files.h"
#include "tilewright/options.h"

namespace tilewright {

struct OutputTraits {
  FileKind kind = FileKind::kOrdinary;  // A precious file of this kind is the command's own, from an earlier run.
  bool makes_folders = false;           // The command creates those that are missing.
  std::string fix = "name another file";
};

class FileGuard {
 public:
  // `library_option` is what the client calls the path of a library. `check` calls `on_standard_output` if an output is
  // standard output itself.
  explicit FileGuard(
      std::string library_option, std::function<void()> on_standard_output = [] {})
      : library_option_(std::move(library_option)), on_standard_output_(std::move(on_standard_output)) {}

  // The files that the options name. That of the scales is an output if there is calibration, and else an input.
  FileGuard& uses(const std::string& model, const CompilerOptions& options);
  // `role` completes "this is ...". A folder stands for the input_K.pb in it.
  FileGuard& reads(const std::string& path, const std::string& role);

  FileGuard& writes(const Message& option, const std::string& path, const OutputTraits& traits = {});
  // With its header, and the scales of a calibration that has no file for them.
  FileGuard& writes_library(const std::string& path, const CompilerOptions& options);
  // As `write_tensors` does.
  FileGuard& writes_tensors(const std::string& option, const std::string& path);
  // Files in a folder whose names are `stem`, a number or nothing, and `extension`.
  FileGuard& writes_series(const std::string& option, const std::string& folder, const std::string& stem,
                           const std::string& extension);

  void check();

 private:
  struct Input {
    std::string path;
    std::string role;
  };
  struct Output {
    Message option;
    std::string path;
    OutputTraits traits;
    bool is_folder = false;
  };

  static void check_place(const Output& output);
  void check_losses(const Output& output) const;

  std::string library_option_;
  std::function<void()> on_standard_output_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<std::string> models_;
};

}  // namespace tilewright
