#include "support/budget.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 4> kMetricNames{"rel-l2", "cosine", "top1", "command"};

[[noreturn]] void refuse_two_metrics() {
  throw InputError({.cause = say(Term::kMetric, " and ", Term::kMetricCommand, " are both given"), .fix = "keep one"});
}

}  // namespace

std::string_view name_of(Metric metric) { return kMetricNames.at(std::to_underlying(metric)); }

std::optional<Metric> find_metric(std::string_view name) {
  const auto* found = std::ranges::find(kMetricNames, name);
  return found == kMetricNames.end() ? std::nullopt : std::optional(static_cast<Metric>(found - kMetricNames.begin()));
}

std::string to_text(const ErrorBudget& budget) {
  return concat(budget.limit, " (", name_of(budget.metric), budget.command.empty() ? "" : " ", budget.command, ")");
}

void check_budget(const ErrorBudget& budget) {
  if (!std::isfinite(budget.limit) || budget.limit < 0)
    throw InputError({Term::kMaxError, concat(budget.limit, " is not a number of zero or more"), "try 1e-2"});
  if (budget.metric != Metric::kCommand && !budget.command.empty()) refuse_two_metrics();
  if (budget.metric == Metric::kCommand && budget.command.find_first_not_of(" \t\n") == std::string::npos) {
    throw InputError(
        {Term::kMetricCommand, "the command is empty", "give one that takes a library's path and prints its score"});
  }
}

std::optional<ErrorBudget> BudgetOptions::budget() const {
  if (!metric.empty() && !metric_command.empty()) refuse_two_metrics();
  if (!max_error) {
    if (metric.empty() && metric_command.empty()) return std::nullopt;
    throw InputError({metric.empty() ? Term::kMetricCommand : Term::kMetric, "there is no limit for it to judge",
                      say("give one with ", Term::kMaxError)});
  }
  ErrorBudget whole{*max_error, metric_command.empty() ? Metric::kRelL2 : Metric::kCommand, metric_command};
  if (!metric.empty()) {
    whole.metric = find_metric(metric).value_or(Metric::kCommand);
    if (whole.metric == Metric::kCommand) {
      throw InputError({Term::kMetric, concat("'", metric, "' is not one of rel-l2, cosine, top1"),
                        say("choose one of those, or give a score of your own with ", Term::kMetricCommand)});
    }
  }
  check_budget(whole);
  return whole;
}

bool implies(const ErrorBudget& kept, const ErrorBudget& wanted) {
  return kept.metric == wanted.metric && kept.command == wanted.command && kept.limit <= wanted.limit;
}

}  // namespace tilewright
