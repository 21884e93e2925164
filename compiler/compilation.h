// The state behind a Compiler: its options, and what they stand for. Each part is opened when it is first needed.
#pragma once

#include "compiler/backend.h"
#include "database/log.h"
#include "search/plans/resolve.h"

namespace tilewright {

class Compilation {
 public:
  Compilation(ModelSource source, CompilerOptions options);
  // One variant of a list of targets (see fleet.h).
  Compilation(Compilation& whole, const CpuTarget& cpu, CompilerOptions options);
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;

  const ModelSource& source() const { return source_; }
  const CompilerOptions& options() const { return options_; }
  void note(const Message& message) const { options_.on_note(message); }
  // Whether the source is a built library, and not a model.
  bool is_library() const;

  const Testbed& testbed();
  // Of the model as it comes. `samples` is as for `load_model`, and counts only in the first call.
  const Backend& float32_backend(const std::string& samples = "");
  // With a budget, of the model narrowed by `trade()`.
  const Backend& backend();
  // The one that was adopted, or else the log's for the budget. Nothing without a budget.
  const std::optional<Trade>& trade();
  // What `backend`, `trade` and `resolution` have given is then no longer valid.
  void adopt(Trade trade);

  const Log& log();
  const Log& log_to_write();
  // What the log gives the model.
  const Resolution& resolution();

  // With a list of targets, all of the above is about the one that the machine takes, and a build is of these. Empty
  // otherwise. They are valid as long as what `resolution` gives.
  const std::vector<std::unique_ptr<Compilation>>& variants();
  // The variant that the machine takes, or else the lowest. Without variants, this itself.
  Compilation& principal();

  // The built library, or the model built from the log.
  Library runnable(Randomness randomness = Randomness::kAsModelled);
  // The CPU and the threads that it runs on.
  CpuTarget cpu_running(const Library& library);
  // The options' inputs, or else generated ones, with a note.
  NamedArrays inputs_for(const Library& library);

 private:
  const ModelSource source_;
  const CompilerOptions options_;
  std::optional<Testbed> testbed_;
  std::unique_ptr<Backend> float32_;
  std::optional<Trade> trade_;
  std::unique_ptr<Backend> narrowed_;  // If the trade narrows any layer.
  std::optional<Log> log_;
  std::optional<Resolution> resolution_;
  std::vector<std::unique_ptr<Compilation>> variants_;
  std::optional<Library> library_;  // If the source is one.
};

std::string_view name_of(Coverage coverage);
// Its label, and its arithmetic unless that is float32.
std::string label_with_arithmetic(const TaskInfo& task);
// As "12 tasks: 10 tuned, 1 borrowed, 1 default".
std::string coverage_text(const Tasks& tasks);
// `task_count`, `tuned_task_count` and `borrowed_task_count`.
nlohmann::ordered_json coverage_fields(const Tasks& tasks);

}  // namespace tilewright
