#include "compiler/budget/logged_trades.h"

#include <algorithm>
#include <iomanip>
#include <set>
#include <tuple>

#include "compiler/budget/choose.h"
#include "search/plans/resolve.h"
#include "support/budget.h"
#include "support/format.h"
#include "support/hash.h"
#include "target/cpu.h"

namespace tilewright {
namespace {

// A CPU's instructions decide what an arithmetic costs and gives. Its threads and caches change only the schedules.
bool is_same_cpu(const Target& logged, const CpuTarget& own) {
  const CpuTarget* other = cpu_of(logged);
  if (other == nullptr) return false;
  CpuTarget alike = own;
  alike.threads = other->threads;
  alike.l1_bytes = other->l1_bytes;
  alike.l2_bytes = other->l2_bytes;
  alike.l3_bytes = other->l3_bytes;
  const Target target = alike;
  return logged == target || std::ranges::contains(target->earlier_editions(), logged);
}

bool has_same_weights(const Trade& trade, const Backend& float32) {
  return trade.weights == to_hex(float32.model().hash);
}

bool fits(const Trade& trade, const CpuTarget& cpu, const ErrorBudget& budget) {
  return implies(trade.budget, budget) && is_same_cpu(trade.target, cpu);
}

Trade confirmed_for_new_weights(Trade trade, const Log& log, const Backend& float32, const Testbed& testbed,
                                const CompilerOptions& options) {
  const auto refuse = [&](const Message& fix) {
    throw InputError({float32.model().source.path,
                      "the log's choice of arithmetic was measured with other weights, as before retraining, so its "
                      "error is not known",
                      fix});
  };
  if (options.calibrate.empty())
    refuse(say("check it again with ", Term::kCalibrate, " DIR, a folder of sample inputs; or leave out ",
               Term::kMaxError, " for float32"));
  if (!testbed.workers() && !features_missing_on(testbed.machine(), testbed.cpu()).empty())
    refuse(say("this CPU cannot run the target's code to check it, so run ", Term::kTune, " again on one that can"));

  const std::size_t before = trade.arithmetics().size();
  trade.budget = *options.budget;
  const Plan plan = resolve(*open_backend(narrowed(float32.model(), trade), testbed, options), log).plan;
  trade = confirm(std::move(trade), plan, float32, testbed, options);
  options.on_note(say("the weights have changed, so the error was measured again: ",
                      concat(std::setprecision(2), trade.error), " with ", trade.arithmetics().size(), " of ", before,
                      " layers still narrow; only ", Term::kTune, " writes a choice to the log"));
  return trade;
}

}  // namespace

std::optional<Trade> exact_trade(const Log& log, const Backend& float32, const ErrorBudget& budget) {
  const GraphKey key = float32.graph_key();
  for (Trade& trade : log.trades(key.structure)) {
    if (trade.graph == key && trade.target == float32.target() && trade.budget == budget &&
        has_same_weights(trade, float32) && float32.is_current(trade))
      return std::move(trade);
  }
  return std::nullopt;
}

bool has_trade(const Log& log, const Backend& float32, const CpuTarget& cpu, const ErrorBudget& budget) {
  return std::ranges::any_of(log.trades(float32.graph_key().structure),
                             [&](const Trade& trade) { return fits(trade, cpu, budget); });
}

void refuse_for_want_of_trade(const Log& log, const Backend& float32, const ErrorBudget& budget) {
  std::set<std::string> lines;
  for (const Trade& trade : log.trades(float32.graph_key().structure)) {
    const bool is_outdated = trade.target == float32.target() && !float32.is_current(trade);
    const std::string_view difference = !has_same_weights(trade, float32) ? ", for other weights"
                                        : is_outdated                     ? ", with other layers offloaded"
                                                                          : "";
    lines.insert("\n  " + printable(concat(to_text(trade.budget), " on ", trade.target->describe(), difference)));
  }
  throw InputError({float32.model().source.path,
                    concat("the log has no choice of arithmetic for a budget of ", printable(to_text(budget)), " on ",
                           float32.target()->describe(), lines.empty() ? "" : ", only for:", join(lines, "")),
                    say("run ", Term::kTune, " with this ", Term::kMaxError, " and ", Term::kCalibrate,
                        " DIR, the same log, target and shapes; or leave out ", Term::kMaxError, " for float32")});
}

Trade best_logged_trade(const Log& log, const Backend& float32, const Testbed& testbed,
                        const CompilerOptions& options) {
  const ErrorBudget& budget = *options.budget;
  const GraphKey key = float32.graph_key();
  const std::vector<Trade> trades = log.trades(key.structure);
  const auto misfits = [&](const Trade& trade) { return !fits(trade, testbed.cpu(), budget); };
  // The budget itself comes before a smaller one that was timed as faster, so that a build repeats its tuning run's.
  // Times from different runs compare only as shares.
  const auto rank = [&](const Trade& trade) {
    return std::tuple(
        misfits(trade), !has_same_weights(trade, float32), trade.graph != key, distance(trade.target, float32.target()),
        trade.budget != budget,
        static_cast<double>(trade.nanoseconds) / std::max(static_cast<double>(trade.float32_nanoseconds), 1.0));
  };
  const auto best = std::ranges::min_element(trades, {}, rank);
  if (best == trades.end() || misfits(*best)) refuse_for_want_of_trade(log, float32, budget);
  return has_same_weights(*best, float32) ? *best : confirmed_for_new_weights(*best, log, float32, testbed, options);
}

}  // namespace tilewright
