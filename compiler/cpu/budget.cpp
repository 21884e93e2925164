// How the CPU's backend keeps an error budget.
#include <algorithm>
#include <ranges>

#include "compiler/budget/choose.h"
#include "compiler/budget/logged_trades.h"
#include "compiler/cpu/backend.h"
#include "ir/analysis.h"
#include "search/plans/resolve.h"

namespace tilewright {
namespace {

// What its products multiply, whatever their form and instruction.
std::string kind_of_products(const Task& task) {
  const Arithmetic& arithmetic = *task.arithmetic;
  if (arithmetic.narrows_weights_alone()) return std::string(arithmetic.name);
  const auto has_own_integers = [](const Stage& stage) {
    return is_contraction(stage.body) && is_integer(reduction_in(stage.body).value().type());
  };
  return std::ranges::any_of(task.stages, has_own_integers) ? "quantised" : std::string(name_of(arithmetic.factors));
}

}  // namespace

Trade CpuBackend::choose_trade(const TuneObserver& observer) const {
  return choose_arithmetic(*this, testbed_, options_, observer);
}

Trade CpuBackend::trade_to_build(const Log& log) const { return best_logged_trade(log, *this, testbed_, options_); }

Trade CpuBackend::confirm_trade(Trade trade, const Plan& schedules) const {
  return confirm(std::move(trade), schedules, *this, testbed_, options_);
}

std::optional<Model> CpuBackend::traded_model(const Trade& trade) const {
  return trade.arithmetics().empty() ? std::nullopt : std::optional(narrowed(model_, trade));
}

Library CpuBackend::float32_library(const Log& log) const { return build_to_compare(resolve(*this, log).plan); }

std::map<std::string, double> CpuBackend::arithmetic_shares(const Resolution& resolution) const {
  std::map<std::string, double> shares;
  for (const WorkloadUse& use : resolution.workloads | std::views::transform(&ResolvedWorkload::use)) {
    if (const double count = use.count * use.workload.multiply_adds(); count > 0)
      shares[kind_of_products(*use.workload.task)] += count;
  }
  const double total = std::ranges::fold_left(shares | std::views::values, 0.0, std::plus{});
  for (double& share : shares | std::views::values) share /= total;
  return shares;
}

}  // namespace tilewright
