// An accelerator's cycles are exact, so they are compared and not raced.
#include <algorithm>
#include <functional>
#include <ranges>
#include <set>

#include "compiler/accelerator/backend.h"
#include "compiler/accelerator/cycles.h"
#include "regress/blame.h"
#include "regress/yardstick.h"
#include "support/format.h"
#include "target/cost_version.h"

namespace tilewright {
namespace {

constexpr auto kVersionKey = "timing_model";

struct LayerCycles {
  std::string label;
  std::string node;
  std::int64_t cycles = 0;
};

// What a baseline keeps of a `cycle_report`.
struct CycleCount {
  std::int64_t cycles = 0;
  double offloaded_mac_share = 0;
  std::vector<LayerCycles> layers;

  std::int64_t cycles_alone() const {
    return std::ranges::fold_left(layers | std::views::transform(&LayerCycles::cycles), 0, std::plus{});
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerCycles, label, node, cycles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CycleCount, cycles, offloaded_mac_share, layers)

CycleCount count_cycles(const nlohmann::ordered_json& report) {
  CycleCount count{report["cycles"]["tuned"], report["offloaded_mac_share"]};
  for (const auto& layer : report["layers"])
    count.layers.push_back({layer["label"], layer["node"], layer["cycles"]["tuned"]});
  return count;
}

class CycleYardstick final : public Yardstick {
 public:
  CycleYardstick(const Subject& subject, const Offload& partition) : subject_(subject) {
    const Json report = cycle_report(partition, subject.compilation.resolution().plan);
    now_ = count_cycles(report);
    for (const char* key : {"cycles", "offloaded_mac_share", "region_count"}) subject.result[key] = report[key];
  }

  bool is_damaged(const Json& facts) const override {
    try {
      facts.at("accelerator").get<CycleCount>();
      return false;
    } catch (const Json::exception&) {
      return true;
    }
  }

  std::optional<NamedArrays> inputs_for_baseline(const Json& facts) const override {
    const auto without_names = [](const Json& types) { return std::multiset<Json>(types.begin(), types.end()); };
    return without_names(facts["inputs"]) == without_names(input_types(subject_.inputs))
               ? std::optional(subject_.inputs)
               : std::nullopt;
  }

  SpeedVerdict compare(const Json& facts, const NamedArrays& /*baseline_inputs*/) override {
    const auto before = facts["accelerator"].get<CycleCount>();
    // Summing in another order may move the last bits.
    if (now_.offloaded_mac_share < before.offloaded_mac_share - 1e-12) {
      subject_.fail_unless_accepted("offload",
                                    say(100 * now_.offloaded_mac_share, "% of multiply-adds are offloaded, down from ",
                                        100 * before.offloaded_mac_share, "%; ", Term::kInspect, " says why"));
    }
    // The cycles of another timing model say nothing about this build, which takes the baseline's place.
    if (facts.value(kVersionKey, Json(0)) != kTimingModelVersion) return SpeedVerdict::kNew;
    subject_.result["baseline_cycles"] = before.cycles;
    if (before.cycles > 0)
      subject_.result["ratio"] = static_cast<double>(now_.cycles) / static_cast<double>(before.cycles);
    if (now_.cycles <= before.cycles) return now_.cycles < before.cycles ? SpeedVerdict::kFaster : SpeedVerdict::kSame;
    // Tuning judges each layer alone, and a better schedule may overlap a little worse with its neighbours.
    if (now_.cycles_alone() < before.cycles_alone() && now_.cycles - before.cycles <= before.cycles / 100)
      return SpeedVerdict::kSame;

    std::string message = concat(grouped(now_.cycles - before.cycles), " cycles more than the baseline");
    using Loss = std::pair<LayerCycles, std::int64_t>;  // With its cycles in the baseline, or zero.
    const std::vector<Loss> losses(
        std::from_range, std::views::zip(now_.layers, counterparts(now_.layers, before.layers, &LayerCycles::cycles)));
    for (const auto& [layer, baseline_cycles] :
         worst_of(losses, [](const Loss& loss) { return loss.first.cycles - loss.second; })) {
      subject_.result["slower_kernels"].push_back({{"label", layer.label},
                                                   {"node", layer.node},
                                                   {"baseline_cycles", baseline_cycles},
                                                   {"cycles", layer.cycles}});
      message +=
          blame(layer.label, layer.node, grouped(layer.cycles), baseline_cycles > 0 ? grouped(baseline_cycles) : "");
    }
    subject_.fail_unless_accepted("slower", message);
    return SpeedVerdict::kSlower;
  }

  void keep(Json& facts, bool /*is_replaced*/) const override {
    facts["accelerator"] = now_;
    facts[kVersionKey] = kTimingModelVersion;
  }

 private:
  const Subject& subject_;
  CycleCount now_;
};

}  // namespace

std::unique_ptr<Yardstick> cycle_yardstick(const Subject& subject) {
  const AcceleratorBackend* backend = as_accelerator(subject.compilation.backend());
  // A device's times are raced, like a CPU's.
  if (backend == nullptr || !backend->target()->has_exact_costs()) return nullptr;
  return std::make_unique<CycleYardstick>(subject, backend->partition());
}

}  // namespace tilewright
