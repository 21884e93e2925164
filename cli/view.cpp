#include "cli/view.h"

#include <iomanip>

#include "cli/accelerator/view.h"
#include "cli/cpu_view.h"
#include "compiler/budget/promise.h"
#include "measure/race/timing.h"
#include "support/budget.h"

namespace tilewright {

std::unique_ptr<View> view_of(Compilation& compilation) {
  // The first that takes it.
  for (const auto open : {accelerator_view, cpu_view}) {
    if (std::unique_ptr<View> view = open(compilation)) return view;
  }
  throw InternalError("every backend has a view");
}

nlohmann::ordered_json latency_fields(const std::vector<double>& seconds) {
  const auto at = [&](double share) { return 1e3 * quantile(seconds, share); };
  return {{"median", at(0.5)}, {"p90", at(0.9)}, {"p99", at(0.99)}, {"min", at(0)}};
}

std::string shares_text(const std::map<std::string, double>& shares) {
  std::vector<std::string> parts;
  for (const auto& [name, share] : shares) parts.push_back(concat(fixed(100 * share, 0), "% ", name));
  return join(parts, ", ");
}

void add_budget(const ErrorBudget& budget, double error, Printout& out) {
  out.add_line(
      concat("Error on the samples ", concat(std::setprecision(2), error), ", within a budget of ", to_text(budget)),
      {{"error", error_fields(budget, error)}});
}

void add_layer_errors(const std::vector<NodeResult>& errors, Printout& out) {
  auto listed = nlohmann::ordered_json::array();
  std::vector<Row> rows;
  for (const auto& [node, label, tensor] : errors) {
    listed.push_back({{"label", label},
                      {"node", node},
                      {"tensor", tensor.name},
                      {"rel_l2", tensor.rel_l2},
                      {"max_abs_error", tensor.max_abs_error}});
    rows.push_back(
        {label, concat(std::setprecision(2), tensor.rel_l2), concat(std::setprecision(2), tensor.max_abs_error), node});
  }
  out.add_fields({{"layer_errors", listed}});
  out.add_table({{"Layer"}, {"Relative L2", true}, {"Largest error", true}, {"First node"}}, rows);
}

}  // namespace tilewright
