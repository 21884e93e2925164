#include "compiler/budget/survey.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/budget/layer_times.h"
#include "compiler/budget/statistics.h"
#include "compiler/budget/trials.h"
#include "compiler/cpu/compile.h"
#include "compiler/draws.h"
#include "graph/narrow/steps.h"
#include "graph/narrow/switches.h"
#include "graph/rewrites/sites.h"
#include "measure/compare/metrics.h"
#include "measure/interrupt.h"
#include "measure/race/race.h"
#include "schedules/arithmetic/offers.h"
#include "support/format.h"

namespace tilewright {
namespace {

constexpr double kLeastGain = 0.03;  // Of a layer's time. Less may be noise, and is not worth another kernel.
constexpr double kMostLossForNeighbours = 0.25;  // Of a layer's time, if it lets their tensors be stored narrow.
// A layer's error is measured on as many samples as this allows, within these limits.
constexpr double kSecondsForErrors = 6;
constexpr std::size_t kMostSamplesForErrors = 8;

const Arithmetic& arithmetic_of(const LayerArithmetic& choice) { return *find_arithmetic(choice.arithmetic); }

std::int64_t nanoseconds(double seconds) { return std::llround(1e9 * seconds); }

}  // namespace

Survey::Survey(const Backend& float32, const ModelOptions& options, const Testbed& testbed, const Judge& judge,
               const TuneObserver& observer)
    : model_(float32.model()), testbed_(testbed), judge_(judge), graph_(with_repeating_draws(model_.graph)) {
  name_sites(graph_);
  timing_inputs_ = inputs_to_time(float32, options, judge.float32(), judge.open_samples().front());
  list_layers(observer.on_warning);
  if (layers_.empty()) return;
  observer.on_stage(concat("Timing ", count_of(std::ssize(layers_), "layer"), " in each arithmetic"));
  calibrate_bytes();
  race_mixes(mixes_that_cover_all());
  drop_choices_that_gain_nothing();
  observer.on_stage("Measuring each layer's effect on the outputs");
  measure_errors();
}

void Survey::list_layers(const Notes& on_warning) {
  const std::vector<Layout> layouts = assign_layouts(graph_, Plan{}.layout_policy, testbed_.cpu().vector_bytes);
  std::map<std::string, WorkloadUse> uses;
  std::map<std::string, std::vector<const Arithmetic*>> offers;
  for (WorkloadUse& use : list_workloads(graph_, layouts, model_.typical.front())) {
    offers[use.workload.id()] = without_failed_trials(arithmetics_for(use.workload, testbed_.cpu()), use.workload,
                                                      testbed_.cpu(), testbed_.workers(), on_warning);
    uses.emplace(use.workload.id(), std::move(use));
  }
  for_each_step(graph_.main, [&](const Step& step) {
    if (!std::holds_alternative<RunTask>(step.action)) return;
    const Workload workload = workload_of(step, layouts, model_.typical.front());
    const std::string id = workload.id();
    if (offers.at(id).empty()) return;
    const LayerTrade facts{.site = graph_[step.outputs[0]].site,
                           .label = uses.at(id).label,
                           .node = step.origins.empty() ? "" : step.origins.front().node,
                           .multiply_adds = workload.multiply_adds()};
    Layer layer{.facts = facts,
                .workload = id,
                .choices = {{std::string(kFloat32Arithmetic.name)}},
                .has_packed_weights = std::ranges::any_of(workload.task->inputs, is_packed, &TaskInput::keeping)};
    for (const Arithmetic* arithmetic : offers.at(id)) layer.choices.push_back({std::string(arithmetic->name)});
    options_.emplace_back(layer.choices.size());
    layers_.push_back(std::move(layer));
  });
}

void Survey::calibrate_bytes() {
  std::multimap<std::string, LayerArithmetic*> wanting;
  for (Layer& layer : layers_) {
    for (LayerArithmetic& choice : layer.choices) {
      const Arithmetic& arithmetic = arithmetic_of(choice);
      if (!layer.has_packed_weights && (arithmetic.factors == DType::kInt8 || arithmetic.weights == DType::kInt8))
        wanting.emplace(layer.facts.site, &choice);
    }
  }
  const auto statistics = channel_statistics(graph_, {std::from_range, wanting | std::views::keys}, model_.typical,
                                             judge_.open_samples(), testbed_);
  for (const auto& [site, choice] : wanting) {
    if (const auto found = statistics.find(site); found != statistics.end()) choice->channels = found->second;
    if (arithmetic_of(*choice).narrows_weights_alone()) choice->channels.peaks.clear();
  }
}

// Where the tensors between layers are stored narrow, a layer's time depends on its neighbours' having the same
// arithmetic. So each such arithmetic has a mix of its own, and all others share as few as they can.
std::vector<BuiltMix> Survey::mixes_that_cover_all() const {
  std::map<std::string, Picks> mixes;
  for (const auto& [position, layer] : std::views::enumerate(layers_)) {
    int others = 0;
    for (std::size_t pick = 1; pick < layer.choices.size(); ++pick) {
      const LayerArithmetic& choice = layer.choices[pick];
      const std::string mix = tolerates_bfloat16(arithmetic_of(choice)) ? choice.arithmetic : std::to_string(others++);
      mixes.try_emplace(mix, layers_.size()).first->second[position] = pick;
    }
  }
  std::vector<BuiltMix> built;
  for (const Picks& picks : mixes | std::views::values) built.push_back({picks, build(picks).library});
  return built;
}

std::vector<double> Survey::race_mixes(const std::vector<BuiltMix>& mixes) {
  std::vector<BuiltMix> all{{Picks(layers_.size()), judge_.float32()}};
  all.append_range(mixes);
  std::vector<Entrant> entrants;
  for (const BuiltMix& mix : all) entrants.push_back({[&] { return mix.library; }, timing_inputs_});
  const std::vector<RaceTimes> times =
      race(entrants, {.longest = Seconds(3), .most_rounds = 15, .steps = StepTiming::kAlso});

  // The machine may have drifted since an earlier race, which the float32 build shows.
  if (float32_seconds_ == 0) float32_seconds_ = times.front().seconds;
  const double drift = float32_seconds_ / times.front().seconds;
  std::map<std::pair<std::string, std::string>, std::vector<double>> pooled;
  for (const auto& [mix, race_times] : std::views::zip(all, times)) {
    const LayerWorkloads by_site =
        layer_workloads(narrowed(graph_, arithmetics(mix.picks)), model_.typical, testbed_.cpu());
    const std::map<std::string, double> seconds = layer_seconds(by_site, race_times.steps);
    for (const auto& [layer, pick] : std::views::zip(layers_, mix.picks)) {
      if (pick > 0 || &mix == &all.front())
        pooled[{layer.workload, layer.choices[pick].arithmetic}].push_back(drift * seconds.at(layer.facts.site));
    }
  }
  for (const auto& [layer, options] : std::views::zip(layers_, options_)) {
    for (const auto& [choice, option] : std::views::zip(layer.choices, options)) {
      const auto found = pooled.find({layer.workload, choice.arithmetic});
      if (found == pooled.end()) continue;
      option.seconds =
          std::ranges::fold_left(found->second, 0.0, std::plus{}) / static_cast<double>(found->second.size());
    }
  }
  return {std::from_range, times | std::views::drop(1) |
                               std::views::transform([&](const RaceTimes& each) { return drift * each.seconds; })};
}

void Survey::drop_choices_that_gain_nothing() {
  for (const auto& [layer, options] : std::views::zip(layers_, options_)) {
    for (auto pick = std::ssize(options) - 1; pick > 0; --pick) {
      const bool helps_neighbours = arithmetic_of(layer.choices[pick]).factors == DType::kBFloat16;
      const double most = helps_neighbours ? 1 + kMostLossForNeighbours : 1 - kLeastGain;
      if (options[pick].seconds < most * options.front().seconds) continue;
      options.erase(options.begin() + pick);
      layer.choices.erase(layer.choices.begin() + pick);
    }
  }
}

void Survey::measure_errors() {
  std::vector<Alternative> alternatives;
  for (Layer& layer : layers_) {
    layer.switches = {0};
    for (const LayerArithmetic& choice : layer.choices | std::views::drop(1)) {
      layer.switches.push_back(alternatives.size());
      alternatives.push_back({layer.facts.site, choice});
    }
  }
  switch_count_ = alternatives.size();
  const CpuTarget& cpu = testbed_.cpu();
  std::vector<Layout> layouts = assign_layouts(graph_, Plan{}.layout_policy, cpu.vector_bytes);
  const Graph graph = with_switches(graph_, alternatives, layouts);
  switched_ = link_and_load(compile_untuned(graph, layouts, model_.typical, cpu), testbed_.workers());

  const double affordable = kSecondsForErrors / (float32_seconds_ * static_cast<double>(switch_count_ + 1));
  const auto count = static_cast<std::size_t>(std::clamp<double>(affordable, 1, kMostSamplesForErrors));
  Picks picks(layers_.size());
  for (const NamedArrays& inputs : judge_.open_samples() | std::views::take(count))
    unswitched_outputs_.push_back(runnable(picks)(inputs));
  for (const auto& [layer, options, pick] : std::views::zip(layers_, options_, picks)) {
    for (pick = options.size() - 1; pick > 0; --pick) {
      // Outputs that are labels mostly show no error at all. Then the finer arithmetic should still come first.
      const double unseen = arithmetic_of(layer.choices[pick]).tolerance / 4096;
      options[pick].squared_error = squared_error_of(picks) + unseen * unseen;
    }
  }
}

double Survey::squared_error_of(const Picks& picks) const {
  const Runnable model = runnable(picks);
  std::vector<double> sums(graph_.output_names.size());
  for (const auto& [inputs, expected] : std::views::zip(judge_.open_samples(), unswitched_outputs_)) {
    stop_if_interrupted();
    for (const auto& [sum, square] : std::views::zip(sums, squared_errors(model(inputs), expected))) sum += square;
  }
  return std::ranges::fold_left(sums, 0.0, std::ranges::max) / static_cast<double>(unswitched_outputs_.size());
}

std::vector<LayerOptions> Survey::options_favouring_narrow_storage() const {
  constexpr double kHandicap = 2;
  std::vector<LayerOptions> all = options_;
  for (const auto& [layer, options] : std::views::zip(layers_, all)) {
    for (const auto& [choice, option] : std::views::zip(layer.choices, options)) {
      if (!tolerates_bfloat16(arithmetic_of(choice))) option.seconds *= kHandicap;
    }
  }
  return all;
}

double Survey::rel_l2_of(const Picks& picks) const { return std::sqrt(squared_error_of(picks)); }

Runnable Survey::runnable(const Picks& picks) const {
  NamedArrays switches;
  for (std::size_t number = 0; number < switch_count_; ++number)
    switches.push_back({switch_name(number), {DType::kBool, {}}});
  for (const auto& [layer, pick] : std::views::zip(layers_, picks)) {
    if (pick > 0) switches[layer.switches[pick]].array.set_integer(0, 1);
  }
  return [library = switched_.value(), switches](NamedArrays inputs) {
    inputs.append_range(switches);
    return library.run(inputs);
  };
}

LayerArithmetics Survey::arithmetics(const Picks& picks) const {
  LayerArithmetics all;
  for (const auto& [layer, pick] : std::views::zip(layers_, picks)) {
    if (pick > 0) all.emplace(layer.facts.site, layer.choices[pick]);
  }
  return all;
}

std::vector<LayerTrade> Survey::trades(const Picks& picks) const {
  std::vector<LayerTrade> all;
  for (const auto& [layer, options, pick] : std::views::zip(layers_, options_, picks)) {
    LayerTrade& trade = all.emplace_back(layer.facts);
    trade.choice = layer.choices[pick];
    trade.float32_nanoseconds = nanoseconds(options.front().seconds);
    trade.nanoseconds = nanoseconds(options[pick].seconds);
    trade.rel_l2 = std::sqrt(options[pick].squared_error);
  }
  return all;
}

Build Survey::build(const Picks& picks) const {
  stop_if_interrupted();
  const Graph graph = narrowed(graph_, arithmetics(picks));
  return {compile_for_cpu(graph, model_.typical, {}, testbed_.cpu(), {}, model_.hash), testbed_.workers()};
}

}  // namespace tilewright
