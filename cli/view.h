// What the commands show of one backend's work.
#pragma once

#include "cli/output.h"
#include "compiler/compilation.h"

namespace tilewright {

inline constexpr std::int64_t kMostRuns = 10'000'000;

struct BenchOptions {
  std::optional<std::int64_t> runs;
  Seconds duration{1};
  bool profile = false;
  std::string trace;
  std::optional<std::int64_t> prompt;  // This and the next count tokens.
  std::optional<std::int64_t> generate;
};

class View {
 public:
  virtual ~View() = default;

  // These three put the JSON of compiler/summary.h into words.
  virtual void add_tuning(const nlohmann::ordered_json& summary, Printout& out) = 0;
  // The last word of a tuning run: what other options might gain.
  virtual void add_outlook(const nlohmann::ordered_json& /*summary*/, Printout& /*out*/) {}
  virtual void add_build(Printout& /*out*/) {}
  // For `tune inspect`, of a model and of a built library.
  virtual void add_tasks(const Tasks& tasks, Printout& out) = 0;
  virtual void add_limit(Printout& /*out*/) {}
  virtual void add_library(Printout& /*out*/) {}
  virtual void add_bench(const BenchOptions& options, Printout& out) = 0;
};

// Of the backend that compiles the model, or that built the library.
std::unique_ptr<View> view_of(Compilation& compilation);

// As "40% int16, 60% int8".
std::string shares_text(const std::map<std::string, double>& shares);

// The median, p90, p99 and least of some times, in milliseconds.
nlohmann::ordered_json latency_fields(const std::vector<double>& seconds);
void add_budget(const ErrorBudget& budget, double error, Printout& out);
void add_layer_errors(const std::vector<NodeResult>& errors, Printout& out);

}  // namespace tilewright
