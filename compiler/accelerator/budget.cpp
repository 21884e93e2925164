// How the accelerator's backend keeps an error budget.
#include <algorithm>

#include "compiler/accelerator/backend.h"
#include "compiler/accelerator/choose.h"
#include "compiler/accelerator/trades.h"
#include "compiler/budget/logged_trades.h"
#include "compiler/cpu/compile.h"
#include "support/budget.h"
#include "support/hash.h"
#include "target/accelerator/accelerator.h"

namespace tilewright {

Trade AcceleratorBackend::choose_trade(const TuneObserver& observer) const {
  has_chosen_ = true;
  return choose_precisions(*this, observer);
}

// A choice times nothing, so a build can make its own.
Trade AcceleratorBackend::trade_to_build(const Log& log) const {
  const ErrorBudget& budget = options_.budget.value();
  std::vector<Trade> trades = log.trades(graph_key().structure);
  // The sizes and the budget themselves come first, so that a build repeats its tuning run's.
  std::ranges::stable_sort(trades, {}, [&, key = graph_key()](const Trade& trade) {
    return std::tuple(trade.graph != key, trade.budget != budget, trade.nanoseconds);
  });
  for (Trade& trade : trades) {
    if (implies(trade.budget, budget) && is_current(trade)) return std::move(trade);
  }
  if (options_.calibrate.empty()) refuse_for_want_of_trade(log, *this, budget);
  options_.on_note(say("the log has no choice for this budget, so one is made now; only ", Term::kTune, " keeps it"));
  return choose_trade({});
}

// Other sizes, lists of nodes, speeds of the host or versions may give another partition than was measured.
bool AcceleratorBackend::is_current(const Trade& trade) const {
  const emulator::Hardware* hardware = hardware_of(trade.target);
  if (hardware == nullptr || emulator::to_words(*hardware) != emulator::to_words(settings_.hardware) ||
      trade.weights != to_hex(model_.hash) || trade.graph.structure != graph_key().structure)
    return false;
  const Offload partition = offloaded(with_choices(settings_, trade)).first;
  return partition.unscaled.empty() && lists(trade, partition.sites);
}

// No schedule changes a layer's bytes, so only samples that are new to the trade can tell anything.
Trade AcceleratorBackend::confirm_trade(Trade trade, const Plan& /*schedules*/) const {
  return has_chosen_ ? std::move(trade) : confirm_precisions(std::move(trade), *this);
}

std::optional<Model> AcceleratorBackend::traded_model(const Trade& trade) const {
  Model model = model_;
  model.trade = trade;
  return model;
}

Library AcceleratorBackend::float32_library(const Log& /*log*/) const {
  return link_and_load(compile_in_float32(imported_.graph));
}

std::map<std::string, double> AcceleratorBackend::arithmetic_shares(const Resolution& /*resolution*/) const {
  double total = 0;
  for (const Verdict& verdict : partition_.verdicts) total += verdict.macs;
  std::map<std::string, double> shares;
  for (const Site& site : partition_.sites) {
    if (site.macs > 0) shares[std::string(site.precision->name)] += site.macs / total;
  }
  if (total > 0 && partition_.mac_share() < 1) shares[std::string(kCpuPrecision.name)] = 1 - partition_.mac_share();
  return shares;
}

}  // namespace tilewright
