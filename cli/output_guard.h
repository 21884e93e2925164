// Keeps a slip on the command line from costing a file. Before any work, a command lists what it reads and writes:
//
//   OutputGuard(options).reads(command.program, "the program").writes("--trace", command.trace).check();
//
// `check` throws InputError if an output cannot be written, or would replace an input, another output, or a file that
// cli/precious_files.h recognises. Files are compared by identity, so no link or other spelling hides one. An empty
// path is an option that was not given.
#pragma once

#include <string>
#include <vector>

#include "cli/options.h"
#include "cli/precious_files.h"

namespace tilewright {

struct OutputTraits {
  FileKind kind = FileKind::kOrdinary;  // A precious file of this kind is the command's own, from an earlier run.
  bool makes_folders = false;           // The command creates those that are missing.
  std::string fix = "name another file";
};

class OutputGuard {
 public:
  OutputGuard() = default;
  explicit OutputGuard(const SharedOptions& options) { uses(options.model, options.compiler); }

  // The files that the shared options name. --scales is an output if --calibrate is given, and else an input.
  OutputGuard& uses(const std::string& model, const CompilerOptions& options);
  // `role` completes "this is ...". A folder stands for the input_K.pb in it.
  OutputGuard& reads(const std::string& path, const std::string& role);

  OutputGuard& writes(const std::string& option, const std::string& path, const OutputTraits& traits = {});
  // With its header, and the scales of a calibration that has no --scales.
  OutputGuard& writes_library(const std::string& path, const CompilerOptions& options);
  // As `write_tensors` does.
  OutputGuard& writes_tensors(const std::string& option, const std::string& path);
  // Files in a folder whose names are `stem`, a number or nothing, and `extension`.
  OutputGuard& writes_series(const std::string& option, const std::string& folder, const std::string& stem,
                             const std::string& extension);

  // If an output is standard output itself, what the command prints there goes to standard error from now on.
  void check();

 private:
  struct Input {
    std::string path;
    std::string role;
  };
  struct Output {
    std::string option;
    std::string path;
    OutputTraits traits;
    bool is_folder = false;
  };

  static void check_place(const Output& output);
  void check_losses(const Output& output) const;

  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<std::string> models_;
};

}  // namespace tilewright
