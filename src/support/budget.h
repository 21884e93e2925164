// Error budgets as people and files spell them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tilewright/budget.h"

namespace tilewright {

// As "rel-l2". Logs and libraries store these.
std::string_view name_of(Metric metric);
std::optional<Metric> find_metric(std::string_view name);

// As "0.01 (rel-l2)".
std::string to_text(const ErrorBudget& budget);

// Throws InputError for a budget that means nothing.
void check_budget(const ErrorBudget& budget);

// The three options of a budget, as a client reads them one by one. Each may be absent.
struct BudgetOptions {
  std::optional<double> max_error;
  std::string metric;
  std::string metric_command;

  // Throws InputError if they do not fit together.
  std::optional<ErrorBudget> budget() const;
};

// Whether whatever keeps the budget `kept` also keeps `wanted`.
bool implies(const ErrorBudget& kept, const ErrorBudget& wanted);

}  // namespace tilewright
