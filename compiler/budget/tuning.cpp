#include "compiler/budget/tuning.h"

#include <algorithm>
#include <filesystem>

#include "compiler/budget/logged_trades.h"
#include "measure/race/race.h"
#include "quantise/calibration.h"
#include "support/budget.h"
#include "support/format.h"

namespace tilewright {
namespace {

constexpr Seconds kRaceTime{2};

void log_and_adopt(Compilation& compilation, Trade trade) {
  // The latest date wins, and another machine's clock may have been ahead of ours.
  const std::string earliest = just_after(trade.stamp.date);
  trade.stamp = Stamp::now();
  trade.stamp.date = std::max(trade.stamp.date, earliest);
  Log log = compilation.log_to_write();
  log.add(trade);
  compilation.adopt(std::move(trade));
}

// The float32 build's time over the narrowed build's.
double gain_in_race(Compilation& compilation, const TuneOptions& options) {
  options.observer.on_stage("Racing it against the float32 build");
  const auto entrant = [&](const Backend& backend) {
    const Plan plan = resolve(backend, compilation.log()).plan;
    return Entrant{[library = backend.build_to_compare(plan)] { return library; }, backend.sample_inputs().sets};
  };
  const std::vector<RaceTimes> times =
      race({entrant(compilation.backend()), entrant(compilation.float32_backend())},
           {.longest = std::min(kRaceTime, options.time_budget.value_or(Seconds::max()) / 50), .most_rounds = 21});
  return times.back().over(times.front()).median;
}

}  // namespace

void settle_trade(Compilation& compilation, const TuneObserver& observer) {
  const CompilerOptions& options = compilation.options();
  const Backend& float32 = compilation.float32_backend();
  // A log that cannot be written and a folder without samples should show before any time is spent.
  if (std::filesystem::exists(options.log)) compilation.log_to_write();
  if (!options.calibrate.empty()) calibration_samples(options.calibrate);

  if (std::optional<Trade> logged = exact_trade(compilation.log(), float32, *options.budget)) {
    observer.on_stage("Going on with the log's choice of arithmetic");
    return compilation.adopt(std::move(*logged));
  }
  if (options.calibrate.empty()) {
    throw InputError({Term::kMaxError,
                      concat("the error is measured on sample inputs, and the log has no choice of arithmetic for ",
                             printable(to_text(*options.budget)), " with these weights, shapes, target and threads"),
                      say("give ", Term::kCalibrate,
                          " DIR, a folder of real inputs: .npz or .npy files, or folders of input_K.pb")});
  }
  log_and_adopt(compilation, float32.choose_trade(observer));
}

bool confirm_tuned_build(Compilation& compilation, const TuneObserver& observer) {
  const Trade before = *compilation.trade();
  if (compilation.options().calibrate.empty() || before.arithmetics().empty()) return false;
  observer.on_stage("Measuring the tuned model's error");
  const Trade after = compilation.float32_backend().confirm_trade(before, compilation.resolution().plan);
  const bool has_changed = after.arithmetics() != before.arithmetics();
  if (has_changed || after.error != before.error || after.samples != before.samples) log_and_adopt(compilation, after);
  if (has_changed) {
    observer.on_warning("the tuned model passed its budget, so some layers are exact again; tune again to tune those");
  }
  return has_changed;
}

BudgetResult budget_result(Compilation& compilation, const TuneResult& tuned, const TuneOptions& options) {
  const Trade& trade = *compilation.trade();
  const Backend& backend = compilation.backend();
  BudgetResult result{trade.budget, trade.error, tuned.tuned_cost, backend.arithmetic_shares(compilation.resolution())};
  if (trade.arithmetics().empty() || !backend.races_builds()) return result;
  // The machine's speed drifts, so only the ratio carries over from one race to another.
  result.float32_cost.amount *= tuned.is_raced ? gain_in_race(compilation, options)
                                               : static_cast<double>(trade.float32_nanoseconds) /
                                                     std::max(static_cast<double>(trade.nanoseconds), 1.0);
  return result;
}

}  // namespace tilewright
