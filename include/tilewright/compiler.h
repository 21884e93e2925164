// Tilewright as a library. The `tune` command is one of its clients, and c_compiler.h offers it to C.
//
//   tilewright::Compiler compiler("model.onnx", {.log = "tuning.db"});
//   compiler.tune({.trials = 2000});
//   compiler.build("model.so");
//
// Bad input throws InputError. A Compiler installs no signal handler and never ends the process. It prints nothing,
// but the first build for Arm runs a script that does. Use each from one thread at a time.
#pragma once

#include <memory>

#include "tilewright/nodes.h"
#include "tilewright/tuning.h"
#include "tilewright/verification.h"

namespace tilewright {

class Compilation;

struct PortInfo {
  std::string name;
  std::string type;  // As "float32[batch,3,224,224]".
};

struct Inspection {
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::string target;  // For people.
  Tasks tasks;
};

struct BuildOptions {
  std::string name = "model";  // The prefix of the library's symbols.
  std::string depfile;         // Where to list the model's files, as a rule for Make or Ninja.
  std::string dump;  // A folder for the plan, the graph after each pass, and each kernel's loops, IR and assembly.
  bool require_tuned = false;  // Throw NotTuned unless the log has an exact record for every task.
};

class NotTuned : public InputError {
 public:
  NotTuned(Problem problem, Tasks all) : InputError(std::move(problem)), tasks(std::move(all)) {}

  Tasks tasks;
};

struct BuildResult {
  std::string header_path;
  std::int64_t kernel_count = 0;  // Distinct ones.
  std::int64_t weight_bytes = 0;
  std::int64_t library_bytes = 0;
  Tasks tasks;
};

// The build cache keeps libraries from one process to the next. docs/python.md describes it.
struct CacheOptions {
  // By default TILEWRIGHT_CACHE_DIR, or else tilewright/builds in XDG_CACHE_HOME or ~/.cache.
  std::string folder;
  // Of all its libraries, and zero turns it off. By default TILEWRIGHT_CACHE_SIZE, or else 4 GB.
  std::optional<std::int64_t> most_bytes;
  bool require_tuned = false;  // As for a build.
  Notes on_warning;            // Is told why the cache cannot be used. By default the compiler's `on_note` is.
};

class Compiler {
 public:
  // Nothing is read until it is needed. `verify` also takes the path of a built library.
  explicit Compiler(const std::string& path, CompilerOptions options = {});
  // From the contents of an .onnx file. External weights are looked for in `weights_folder`.
  static Compiler from_bytes(std::string bytes, CompilerOptions options = {}, std::string weights_folder = "");
  Compiler(Compiler&&) noexcept;
  Compiler& operator=(Compiler&&) noexcept;
  ~Compiler();

  // For each node of the main graph. This also works for a model that cannot be compiled as a whole.
  std::vector<NodeSupport> node_support() const;
  Inspection inspect() const;

  // Each trial is in the log as soon as it ends, so an exception loses none.
  TuneResult tune(const TuneOptions& options = {});

  // Writes the library `path`, static if that ends in ".a", and its header beside it. Both appear whole or not at all.
  // A build times nothing: the same model, options and log give the same bytes. With a budget it needs a log that was
  // tuned for that, and after retraining it also needs samples, on which it measures the error again.
  BuildResult build(const std::string& path, const BuildOptions& options = {}) const;
  // Throws what `build` would for these names or for want of scales, so that a caller can find out before it tunes.
  void check_build(const std::string& path, const BuildOptions& options = {}) const;

  // Calls `load` with the path of the model's shared library in the build cache, after building it if need be. The file
  // lasts only until `load` returns, and its symbols start with "model_". A path never stands for other bytes later, so
  // it can go straight to dlopen. If the cache cannot be used, the library is a file in memory.
  void with_cached_build(const std::function<void(const std::string& path)>& load,
                         const CacheOptions& options = {}) const;

  Verification verify(const VerifyOptions& options = {});

  // For the clients in Tilewright's own source tree. Its header is not installed.
  explicit Compiler(std::unique_ptr<Compilation> compilation);
  Compilation& compilation() const { return *compilation_; }

 private:
  std::unique_ptr<Compilation> compilation_;
};

}  // namespace tilewright
