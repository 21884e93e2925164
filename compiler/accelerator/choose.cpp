#include "compiler/accelerator/choose.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ranges>

#include "compiler/accelerator/sensitivity.h"
#include "compiler/accelerator/trades.h"
#include "compiler/budget/judge.h"
#include "compiler/budget/statistics.h"
#include "search/arithmetic/knapsack.h"
#include "support/budget.h"
#include "support/format.h"
#include "support/hash.h"

namespace tilewright {
namespace {

// Builds after which the fastest that holds is taken, and the gain for which another is worth its time.
constexpr int kEnoughBuilds = 6;
constexpr double kLeastGain = 0.03;

Judge judge_of(const AcceleratorBackend& backend) {
  return {{backend.compile_in_float32(backend.imported().graph), nullptr}, backend.model().graph, backend.options()};
}

// Bytes leave a network's inner tensors some percent off, and inputs differ widely in how much of that reaches the
// outputs. A trained ResNet-18 erred over three times as much on an unseen texture as on any sample, though the
// samples' own errors were close together. So the samples may use only a share of the budget, whatever their spread.
constexpr double kUnseenFactor = 4;

MeasuredError measure(const Trade& trade, const AcceleratorBackend& backend, const Judge& judge) {
  MeasuredError measured =
      judge.on_all_samples({backend.compile_here(with_choices(backend.settings(), trade)), nullptr});
  if (trade.budget.metric == Metric::kRelL2) measured.cautious_error = kUnseenFactor * measured.error;
  if (trade.budget.metric == Metric::kCosine) measured.cautious_error = kUnseenFactor * kUnseenFactor * measured.error;
  return measured;
}

// The squared relative error that the samples may have. Other metrics say nothing of it, so they start from the fastest
// mix.
double first_allowance(const ErrorBudget& budget) {
  const double whole = budget.metric == Metric::kRelL2    ? budget.limit * budget.limit
                       : budget.metric == Metric::kCosine ? 2 * budget.limit
                                                          : INFINITY;
  return whole / (kUnseenFactor * kUnseenFactor);
}

// What to multiply an allowance by, so that the next build lands a little below the limit.
double correction(double error, const ErrorBudget& budget) {
  const double room = error > 0 ? budget.limit / error : INFINITY;
  return std::clamp(0.8 * (budget.metric == Metric::kRelL2 ? room * room : room), 1.0 / 64, 64.0);
}

// Each layer's options, with the CPU first, and the trade that any picks among them make.
class Menu {
 public:
  Menu(const AcceleratorBackend& backend, const Judge& judge, const TuneObserver& observer) : backend_(backend) {
    observer.on_stage("Calibrating");
    calibration_ = calibrated(backend, judge.open_files());
    sites_ = sites_in(kPlainPrecision);
    observer.on_stage(concat("Measuring how each of ", sites_.size(), " layers moves the outputs"));
    for (const auto& [site, sensitivity] :
         std::views::zip(sites_, sensitivities(backend, sites_, judge.open_samples()))) {
      sensitivities_[site.name] = sensitivity;
      options_.push_back({{site.cpu_cycles}, option_for(site)});
      precisions_.push_back({&kCpuPrecision, &kPlainPrecision});
    }
    for (const Precision& precision : kPrecisions) {
      if (precision.smooths || precision.is_wide) add_options(precision);
    }
  }

  std::span<const LayerOptions> options() const { return options_; }

  // A layer may not get what was picked for it, as a sum between two layers on the CPU. So the list follows the
  // partition until the two agree.
  std::vector<LayerTrade> layers_for(const Picks& picks) const {
    Trade trade;
    for (std::size_t i = 0; i < sites_.size(); ++i)
      trade.layers.push_back(layer_for(sites_[i], *precisions_[i][picks[i]]));
    add_steps(trade.layers);
    for (std::size_t round = 0;; ++round) {
      check(round <= 2 * trade.layers.size() + 2, "a partition and its list of layers come to agree");
      OffloadOptions settings = with_choices(backend_.settings(), trade);
      settings.spreads = calibration_.spreads;
      const std::vector<Site> actual = backend_.offloaded(settings).first.sites;
      const bool agrees = lists(trade, actual);
      follow(actual, trade.layers);
      if (agrees) return trade.layers;
    }
  }

 private:
  std::vector<Site> sites_in(const Precision& precision) const {
    OffloadOptions settings = backend_.settings();
    settings.scales = calibration_.scales;
    settings.spreads = calibration_.spreads;
    for (const Site& site : sites_) settings.choices[site.name] = choice_for(site, precision);
    return backend_.offloaded(settings).first.sites;
  }

  LayerOption option_for(const Site& site) const {
    const auto known = sensitivities_.find(site.name);
    const auto [to_result, to_operands] = known != sensitivities_.end() ? known->second : Sensitivity{};
    return {site.cycles, std::max(to_result * site.result_noise + to_operands * site.operand_noise, 1e-30)};
  }

  void add_options(const Precision& precision) {
    for (const Site& site : sites_in(precision)) {
      const auto plain = std::ranges::find(sites_, site.name, &Site::name);
      // A layer whose input cannot be smoothed still gains if its result is.
      if ((precision.is_wide && site.precision != &precision) || plain == sites_.end()) continue;
      options_[plain - sites_.begin()].push_back(option_for(site));
      precisions_[plain - sites_.begin()].push_back(&precision);
    }
  }

  // With the statistics that the precision needs, and no more, since the log keeps them.
  LayerArithmetic choice_for(const Site& site, const Precision& precision) const {
    LayerArithmetic choice{std::string(precision.name)};
    const std::string& input = backend_.imported().graph[site.input].name;
    const auto means = calibration_.scales.means.find(input);
    if (site.macs == 0 || means == calibration_.scales.means.end()) return choice;
    if (!precision.is_on_cpu && !precision.splits_weights) choice.channels.means = to_three_digits(means->second);
    if (precision.smooths) choice.channels.peaks = to_three_digits(calibration_.spreads.at(input).channel_peaks);
    return choice;
  }

  LayerTrade layer_for(const Site& site, const Precision& precision) const {
    const LayerOption option = precision.is_on_cpu ? LayerOption{site.cpu_cycles} : option_for(site);
    return {.site = site.name,
            .label = site.label,
            .node = site.node,
            .choice = choice_for(site, precision),
            .multiply_adds = site.macs,
            .float32_nanoseconds = std::llround(site.cpu_cycles),
            .nanoseconds = std::llround(option.seconds),
            .rel_l2 = std::sqrt(option.squared_error)};
  }

  void add_steps(std::vector<LayerTrade>& layers) const {
    std::size_t site = 0;
    for (TensorId id = 0; id < std::ssize(backend_.imported().graph.tensors) && !layers.empty(); ++id) {
      while (site + 1 < sites_.size() && id > sites_[site].result) ++site;
      const auto step = calibration_.scales.steps.find(backend_.imported().graph[id].name);
      if (step != calibration_.scales.steps.end()) layers[site].steps.insert(*step);
    }
  }

  void follow(const std::vector<Site>& actual, std::vector<LayerTrade>& layers) const {
    for (const Site& site : actual) {
      if (!std::ranges::contains(layers, site.name, &LayerTrade::site)) layers.push_back({site.name, site.label});
    }
    for (LayerTrade& layer : layers) {
      const auto site = std::ranges::find(actual, layer.site, &Site::name);
      if (site == actual.end()) {
        layer.choice = {std::string(kCpuPrecision.name)};
        layer.nanoseconds = layer.float32_nanoseconds;
        layer.rel_l2 = 0;
        continue;
      }
      LayerTrade now = layer_for(*site, *site->precision);
      now.steps = std::move(layer.steps);
      layer = std::move(now);
    }
  }

  const AcceleratorBackend& backend_;
  Calibration calibration_;
  std::vector<Site> sites_;  // With every layer in plain int8.
  std::map<std::string, Sensitivity> sensitivities_;
  std::vector<LayerOptions> options_;  // For each site, like the next. Their times are cycles.
  std::vector<std::vector<const Precision*>> precisions_;
};

Trade trade_of(std::vector<LayerTrade> layers, const AcceleratorBackend& backend, const ErrorBudget& budget) {
  Trade trade{.graph = backend.graph_key(),
              .target = backend.target(),
              .model = backend.model_name(),
              .weights = to_hex(backend.model().hash),
              .budget = budget,
              .layers = std::move(layers),
              .stamp = Stamp::now()};
  for (const LayerTrade& layer : trade.layers) {
    trade.float32_nanoseconds += layer.float32_nanoseconds;
    trade.nanoseconds += layer.nanoseconds;
  }
  return trade;
}

}  // namespace

Trade choose_precisions(const AcceleratorBackend& backend, const TuneObserver& observer) {
  const ErrorBudget& budget = backend.options().budget.value();
  observer.on_stage("Running the samples in float32");
  const Judge judge = judge_of(backend);
  const Menu menu(backend, judge, observer);

  std::optional<Trade> best;
  std::vector<TradePoint> curve;
  LayerOption holding{INFINITY, 0};  // The estimates of the best mix, and the error of the most exact one that failed.
  double failing = INFINITY;
  double allowance = first_allowance(budget);
  for (int builds = 0; !best || builds < kEnoughBuilds; ++builds) {
    const Picks picks = fastest_within(allowance, menu.options());
    const LayerOption estimate = total_of(picks, menu.options());
    if (best && estimate.seconds >= (1 - kLeastGain) * holding.seconds) break;
    Trade trade = trade_of(menu.layers_for(picks), backend, budget);
    const MeasuredError measured = measure(trade, backend, judge);
    observer.on_stage(concat("A mix of about ", grouped(trade.nanoseconds), " cycles has an error of ",
                             std::setprecision(2), measured.error));
    if (budget.metric == Metric::kRelL2 && std::isfinite(measured.error))
      curve.push_back({measured.error, trade.nanoseconds});
    if (measured.cautious_error <= budget.limit) {
      trade.error = measured.error;
      best = std::move(trade);
      holding = estimate;
    } else if (estimate.squared_error == 0) {
      throw InputError({Term::kMaxError,
                        concat("no choice keeps a budget of ", to_text(budget), ": the most exact one has an error of ",
                               measured.error),
                        "allow more"});
    } else {
      failing = estimate.squared_error;
    }
    allowance = estimate.squared_error * correction(measured.cautious_error, budget);
    if (allowance >= failing || (allowance <= holding.squared_error && std::isfinite(failing)))
      allowance = std::sqrt(holding.squared_error * failing);
  }
  std::ranges::sort(curve, {}, &TradePoint::rel_l2);
  best->curve = std::move(curve);
  best->samples = static_cast<std::int64_t>(judge.sample_count());
  return *std::move(best);
}

Trade confirm_precisions(Trade trade, const AcceleratorBackend& backend) {
  const Judge judge = judge_of(backend);
  const MeasuredError measured = measure(trade, backend, judge);
  if (measured.cautious_error > trade.budget.limit) return choose_precisions(backend, {});
  trade.error = measured.error;
  trade.samples = static_cast<std::int64_t>(judge.sample_count());
  return trade;
}

}  // namespace tilewright
