// Measures a build's error against the float32 build, on the user's samples and in the budget's metric.
#pragma once

#include <functional>
#include <span>

#include "compiler/backend.h"

namespace tilewright {

using Runnable = std::function<NamedArrays(const NamedArrays& inputs)>;

struct MeasuredError {
  double error = 0;
  // What the error may well be, by the same budget's standard, once inputs that no sample showed are counted in.
  double cautious_error = 0;
};

// A metric's command links the model itself. The other metrics, and races, run the library.
struct Build {
  CompiledModel model;
  Library library;

  // Without workers, the library runs in this process.
  Build(CompiledModel compiled, const std::shared_ptr<Runner>& workers);
};

class Judge {
 public:
  // Reads the samples and runs the float32 build on each. Throws InputError if they are too few or unfit.
  Judge(const Build& float32, const Graph& graph, const CompilerOptions& options);
  Judge(const Backend& float32, const Testbed& testbed, const CompilerOptions& options);

  const Library& float32() const { return float32_; }
  std::size_t sample_count() const { return inputs_.size(); }
  // The samples that a choice may look at. The other half is held back.
  std::span<const NamedArrays> open_samples() const { return std::span(inputs_).first(open_count_); }
  std::vector<std::string> open_files() const { return {std::from_range, std::span(files_).first(open_count_)}; }

  // Whether the metric needs a library of its own for each measurement.
  bool needs_builds() const { return budget_.metric == Metric::kCommand; }
  MeasuredError on_open_samples(const Runnable& model) const;
  MeasuredError on_all_samples(const Build& build) const;

 private:
  MeasuredError measure(const Runnable& model, std::size_t count) const;

  ErrorBudget budget_;
  std::vector<std::string> files_;
  Library float32_;
  std::vector<NamedArrays> inputs_;
  std::vector<NamedArrays> outputs_;
  std::size_t open_count_ = 0;
  double float32_score_ = 0;
};

}  // namespace tilewright
