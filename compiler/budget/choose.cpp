#include "compiler/budget/choose.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/budget/survey.h"
#include "support/hash.h"

namespace tilewright {
namespace {

// Other schedules round a few numbers the other way. This much room keeps the tuned build within the budget too.
constexpr double kShareOfLimit = 0.98;

bool narrows_any(const Picks& picks) {
  return std::ranges::any_of(picks, [](std::size_t pick) { return pick > 0; });
}

// What to multiply an allowance of squared error by, after a build's error was past the limit.
double shrinkage(double error, const ErrorBudget& budget) {
  const double excess = budget.limit / error;
  return std::clamp(0.95 * (budget.metric == Metric::kRelL2 ? excess * excess : excess), 0.25, 0.9);
}

// A mix whose build keeps the budget on all the samples.
struct ConfirmedMix {
  Picks picks;
  double allowance = 0;
  double error = 0;
  double seconds = 0;
};

class Chooser {
 public:
  Chooser(const ErrorBudget& budget, const Judge& judge, Survey& survey)
      : budget_(budget), judge_(judge), survey_(survey) {}

  Picks mix(double allowance) const { return fastest_within(allowance, survey_.options()); }

  // The least error of any change, and that of the fastest mix.
  std::pair<double, double> range_of_allowances() const {
    const double most = total_of(mix(INFINITY), survey_.options()).squared_error;
    double least = most;
    for (const LayerOption& option : survey_.options() | std::views::join) {
      if (option.squared_error > 0) least = std::min(least, option.squared_error);
    }
    return {least, 1.001 * most};
  }

  double largest_allowance() const {
    auto [low, high] = range_of_allowances();
    if (!narrows_any(mix(high)) || holds(high)) return high;
    if (!holds(low)) return 0;
    const double close_enough = judge_.needs_builds() ? 1.5 : 1.03;
    while (high > close_enough * low) {
      const double middle = std::sqrt(low * high);
      (holds(middle) ? low : high) = middle;
    }
    return low;
  }

  // Narrow storage needs both of a tensor's layers, which sums of single layers miss. So a second mix favours it.
  ConfirmedMix faster_of_two_mixes(double allowance) {
    std::vector<std::vector<LayerOptions>> rankings{{std::from_range, survey_.options()},
                                                    survey_.options_favouring_narrow_storage()};
    if (fastest_within(allowance, rankings.back()) == mix(allowance)) rankings.pop_back();
    std::vector<ConfirmedMix> rivals;
    std::vector<BuiltMix> builds;
    for (const std::vector<LayerOptions>& options : rankings) {
      if (auto found = first_that_holds(allowance, options)) {
        rivals.push_back(found->first);
        builds.push_back({found->first.picks, found->second});
      }
    }
    if (rivals.empty()) return float32();
    for (const auto& [rival, seconds] : std::views::zip(rivals, survey_.race_mixes(builds))) rival.seconds = seconds;
    return std::ranges::min(rivals, {}, &ConfirmedMix::seconds);
  }

  // Inside a mix, layers have other neighbours than they were first timed with. So each race may suggest a better mix.
  ConfirmedMix improved(ConfirmedMix best) {
    constexpr int kMostRaces = 3;
    constexpr double kLeastGain = 0.01;
    Picks last = best.picks;
    double allowance = best.allowance;
    for (int races = 0; races < kMostRaces; ++races) {
      const Picks next = mix(allowance);
      const double promised = total_of(last, survey_.options()).seconds - total_of(next, survey_.options()).seconds;
      if (promised <= kLeastGain * best.seconds) break;
      last = next;
      const Build build = survey_.build(next);
      const double seconds = survey_.race_mixes({{next, build.library}}).front();
      if (seconds >= best.seconds) continue;
      const MeasuredError measured = judge_.on_all_samples(build);
      if (keeps_budget(measured)) {
        best = {next, allowance, measured.error, seconds};
      } else {
        allowance *= shrinkage(measured.cautious_error, budget_);
      }
    }
    return best.seconds < survey_.float32_seconds() ? best : float32();
  }

  std::vector<TradePoint> curve() const {
    constexpr int kPoints = 9;
    const auto [least, most] = range_of_allowances();
    const double float32 = total_of(Picks(survey_.options().size()), survey_.options()).seconds;
    const double whole = std::max(float32, survey_.float32_seconds());
    const double others = whole - float32;
    std::vector<TradePoint> points;
    Picks last;
    for (int point = 0; point < kPoints && most > 0; ++point) {
      const Picks picks = mix(most * std::pow(std::max(least / most, 1e-6), point / (kPoints - 1.0)));
      if (std::exchange(last, picks) == picks || !narrows_any(picks)) continue;
      const double seconds = survey_.float32_seconds() * (others + total_of(picks, survey_.options()).seconds) / whole;
      if (const double error = survey_.rel_l2_of(picks); std::isfinite(error))
        points.push_back({error, std::llround(1e9 * seconds)});
    }
    std::ranges::sort(points, {}, &TradePoint::rel_l2);
    return points;
  }

 private:
  ConfirmedMix float32() const {
    return {.picks = Picks(survey_.options().size()), .seconds = survey_.float32_seconds()};
  }

  // Shrinks the allowance until its mix holds. That has yet to be timed.
  std::optional<std::pair<ConfirmedMix, Library>> first_that_holds(double allowance,
                                                                   std::span<const LayerOptions> options) const {
    for (Picks picks; narrows_any(picks = fastest_within(allowance, options));) {
      const Build build = survey_.build(picks);
      const MeasuredError measured = judge_.on_all_samples(build);
      if (keeps_budget(measured)) return {{{picks, allowance, measured.error}, build.library}};
      allowance = total_of(picks, options).squared_error * shrinkage(measured.cautious_error, budget_);
    }
    return std::nullopt;
  }

  bool keeps_budget(const MeasuredError& measured) const {
    return measured.cautious_error <= kShareOfLimit * budget_.limit;
  }

  bool holds(double allowance) const {
    const Picks picks = mix(allowance);
    return keeps_budget(judge_.needs_builds() ? judge_.on_all_samples(survey_.build(picks))
                                              : judge_.on_open_samples(survey_.runnable(picks)));
  }

  const ErrorBudget& budget_;
  const Judge& judge_;
  Survey& survey_;
};

}  // namespace

Trade choose_arithmetic(const Backend& float32, const Testbed& testbed, const CompilerOptions& options,
                        const TuneObserver& observer) {
  const Model& model = float32.model();
  const ErrorBudget& budget = options.budget.value();
  observer.on_stage("Running the samples in float32");
  const Judge judge(float32, testbed, options);
  Survey survey(float32, options.model, testbed, judge, observer);
  observer.on_stage("Choosing each layer's arithmetic");
  Chooser chooser(budget, judge, survey);
  const ConfirmedMix chosen = chooser.improved(chooser.faster_of_two_mixes(chooser.largest_allowance()));
  return {.graph = float32.graph_key(),
          .target = float32.target(),
          .model = float32.model_name(),
          .weights = to_hex(model.hash),
          .budget = budget,
          .error = chosen.error,
          .samples = static_cast<std::int64_t>(judge.sample_count()),
          .float32_nanoseconds = std::llround(1e9 * survey.float32_seconds()),
          .nanoseconds = std::llround(1e9 * chosen.seconds),
          .layers = survey.trades(chosen.picks),
          .curve = chooser.curve(),
          .stamp = Stamp::now()};
}

Trade confirm(Trade trade, const Plan& schedules, const Backend& float32, const Testbed& testbed,
              const CompilerOptions& options) {
  const Model& model = float32.model();
  // Not the choice's judge, whose build and outputs would have held their memory all through the search.
  const Judge judge(float32, testbed, options);
  trade.weights = to_hex(model.hash);
  trade.samples = static_cast<std::int64_t>(judge.sample_count());
  while (!trade.arithmetics().empty()) {
    const std::unique_ptr<Backend> narrow = open_backend(narrowed(model, trade), testbed, options);
    const MeasuredError measured =
        judge.on_all_samples({narrow->compile(schedules, {}, Randomness::kRepeating), testbed.workers()});
    trade.error = measured.error;
    if (measured.error <= trade.budget.limit && measured.cautious_error <= trade.budget.limit / kShareOfLimit)
      return trade;

    std::vector<LayerOptions> layers;
    for (const LayerTrade& layer : trade.layers) {
      layers.push_back({{static_cast<double>(layer.float32_nanoseconds)},
                        {static_cast<double>(layer.nanoseconds), std::max(layer.rel_l2 * layer.rel_l2, 1e-30)}});
    }
    const double all = total_of(Picks(layers.size(), 1), layers).squared_error;
    const Picks kept = fastest_within(all * shrinkage(measured.cautious_error, trade.budget), layers);
    for (const auto& [layer, is_kept] : std::views::zip(trade.layers, kept)) {
      if (is_kept != 0) continue;
      trade.nanoseconds += layer.float32_nanoseconds - layer.nanoseconds;
      layer.choice = {std::string(kFloat32Arithmetic.name)};
      layer.nanoseconds = layer.float32_nanoseconds;
      layer.rel_l2 = 0;
    }
  }
  trade.error = 0;
  return trade;
}

}  // namespace tilewright
