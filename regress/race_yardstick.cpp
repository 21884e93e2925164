// Races the night's build against the baseline's library.
#include <algorithm>
#include <ranges>

#include "measure/compare/comparison.h"
#include "measure/race/race.h"
#include "regress/blame.h"
#include "regress/yardstick.h"
#include "support/files.h"
#include "support/format.h"
#include "support/hash.h"

namespace tilewright {
namespace {

struct KernelLoss {
  std::string label;
  std::string node;
  double baseline_seconds = 0;  // Zero if the baseline has no such node.
  double candidate_seconds = 0;
};

// The kernels that account for most of what the candidate loses, worst first.
std::vector<KernelLoss> find_losses(const std::vector<StepTime>& old_steps, const std::vector<StepTime>& new_steps) {
  const std::vector<double> before = counterparts(new_steps, old_steps, &StepTime::seconds);
  std::map<std::pair<std::string, std::string>, KernelLoss> kernels;
  std::map<std::pair<std::string, std::string>, double> worst_step;
  for (std::size_t k = 0; k < new_steps.size(); ++k) {
    const StepTime& step = new_steps[k];
    const std::pair key{step.workload, step.label};
    KernelLoss& kernel = kernels.try_emplace(key, step.label, step.node).first->second;
    kernel.baseline_seconds += before[k];
    kernel.candidate_seconds += step.seconds;
    if (step.seconds - before[k] > worst_step[key]) {
      worst_step[key] = step.seconds - before[k];
      kernel.node = step.node;
    }
  }
  return worst_of(kernels | std::views::values | std::ranges::to<std::vector>(),
                  [](const KernelLoss& kernel) { return kernel.candidate_seconds - kernel.baseline_seconds; });
}

class RaceYardstick final : public Yardstick {
 public:
  explicit RaceYardstick(const Subject& subject) : subject_(subject) {}

  // Inputs match by name, or by position if they were renamed.
  std::optional<NamedArrays> inputs_for_baseline(const Json& facts) const override {
    const LibraryInfo baseline = load(subject_.baseline).info();
    const Json& types = facts["inputs"];
    NamedArrays inputs = subject_.inputs;
    if (nlohmann::json(types) == nlohmann::json(input_types(inputs))) return inputs;
    if (types.size() != inputs.size()) return std::nullopt;
    auto input = inputs.begin();
    for (const auto& [hash, type] : types.items()) {
      const auto port =
          std::ranges::find(baseline.inputs, hash, [](const Port& p) { return to_hex(hash_text(p.name)); });
      if (port == baseline.inputs.end() || type != type_text(input->array)) return std::nullopt;
      (input++)->name = port->name;
    }
    return inputs;
  }

  void measure_alone() override {
    subject_.result["latency_ms"] = 1e3 * race({loaded_once(subject_.candidate, subject_.inputs)}, {}).front().seconds;
  }

  SpeedVerdict compare(const Json& /*facts*/, const NamedArrays& baseline_inputs) override {
    const double threshold = subject_.model.threshold_percent;
    const std::vector<RaceTimes> times =
        race({{[&] { return load(subject_.baseline); }, {baseline_inputs}},
              {[&] { return load(subject_.candidate); }, {subject_.inputs}}},
             {.threshold_percent = threshold, .longest = subject_.model.race_time, .turns_per_round = 4});
    const TimeRatio ratio = times[1].over(times[0]);
    subject_.result.update({{"latency_ms", 1e3 * times[1].seconds},
                            {"baseline_latency_ms", 1e3 * times[0].seconds},
                            {"ratio", ratio.median},
                            {"ratio_interval", {ratio.low, ratio.high}},
                            {"rounds", times[1].rounds.size()}});
    if (map_file(subject_.baseline).text() == map_file(subject_.candidate).text()) {
      subject_.result["notes"].push_back("the library has the same bytes as the baseline");
      return SpeedVerdict::kSame;
    }
    const SpeedVerdict verdict = judge(ratio, threshold);
    if (verdict == SpeedVerdict::kSlower) {
      subject_.fail_unless_accepted("slower", concat(fixed(100 * (ratio.median - 1), 1), "% slower than the baseline",
                                                     blame_kernels(baseline_inputs)));
    }
    return verdict;
  }

  void keep(Json& /*facts*/, bool is_replaced) const override {
    if (is_replaced) write_file(subject_.baseline, map_file(subject_.candidate).text());
  }

 private:
  Library load(const std::string& path) const {
    const Testbed& testbed = subject_.compilation.testbed();
    return Library::load(path, testbed.cpu().threads, testbed.workers());
  }

  Entrant loaded_once(const std::string& path, const NamedArrays& inputs) const {
    return {[library = load(path)] { return library; }, {inputs}};
  }

  std::string blame_kernels(const NamedArrays& baseline_inputs) {
    const std::vector<RaceTimes> times =
        race({loaded_once(subject_.baseline, baseline_inputs), loaded_once(subject_.candidate, subject_.inputs)},
             {.longest = Seconds(0.5), .steps = StepTiming::kAlso});
    std::string text;
    for (const auto& [label, node, before, after] : find_losses(times[0].steps, times[1].steps)) {
      subject_.result["slower_kernels"].push_back(
          {{"label", label}, {"node", node}, {"baseline_ms", 1e3 * before}, {"ms", 1e3 * after}});
      text += blame(label, node, milliseconds_text(1e3 * after), before > 0 ? milliseconds_text(1e3 * before) : "");
    }
    return text;
  }

  const Subject& subject_;
};

}  // namespace

std::unique_ptr<Yardstick> race_yardstick(const Subject& subject) { return std::make_unique<RaceYardstick>(subject); }

}  // namespace tilewright
