// The options that several commands share.
#pragma once

#include "cli/command_line.h"
#include "tilewright/compiler.h"

namespace tilewright {

inline constexpr const char* kDefaultLog = "tuning.db";

struct SharedOptions {
  std::string model;
  CompilerOptions compiler{.log = kDefaultLog};
  bool json = false;
};

enum class Shared : std::uint8_t {
  kModel,           // MODEL.onnx, --input-shapes, --dim, --opt-shapes, and the flags of import and passes.
  kModelOrLibrary,  // The same, but MODEL may be a built library.
  kDb,
  kTarget,  // --target and --threads.
  kWorkers,
  kInputs,
  kSeed,
  kJson,
};

void add_shared_options(Command command, SharedOptions& options, std::initializer_list<Shared> which);

// --cost-model, which names what a search starts from.
void add_cost_model_option(Command command, std::string& choice);

// Says so if --db names a log that does not exist, which then reads as empty.
void note_missing_log(const SharedOptions& options);
// For a command that only reads the log.
Compiler open_compiler(const SharedOptions& options);

}  // namespace tilewright
