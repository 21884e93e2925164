#include "compiler/cpu/limit.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "runtime/os/parallel.h"
#include "schedules/space/space.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

// Times are for all of its uses, in the unit of the estimate.
struct Layer {
  const WorkloadUse* use = nullptr;
  double least = 0;
  double time = 0;
  double nanoseconds = 0;  // In the log's race. Zero without one.

  double lost() const { return time - least; }
};

double total(const std::vector<Layer>& layers, double Layer::* field) {
  return std::ranges::fold_left(layers | std::views::transform(field), 0.0, std::plus{});
}

// A log has times but no peak rates, so the typical layer is taken to run as estimated, and that sets the scale.
void use_measured_times(std::vector<Layer>& layers) {
  std::ranges::sort(layers, {}, [](const Layer& layer) { return layer.nanoseconds / layer.time; });
  auto typical = layers.begin();
  for (double rest = total(layers, &Layer::time) / 2; rest > typical->time;) rest -= (typical++)->time;
  const double unit = typical->nanoseconds / typical->time;
  for (Layer& layer : layers) layer.time = std::max(layer.nanoseconds / unit, layer.least);
}

}  // namespace

Json limit_fields(const Resolution& resolution, const CpuTarget& target) {
  constexpr std::size_t kLayersNamed = 3;
  constexpr double kLossWorthNaming = 0.01;
  std::vector<Layer> layers(resolution.workloads.size());
  parallel_for(layers.size(), [&](std::size_t k) {
    const ResolvedWorkload& resolved = resolution.workloads[k];
    const WorkloadUse& use = resolved.use;
    const Choice* choice = resolution.selection ? resolution.selection->choice_for(use.workload) : nullptr;
    const Prospects prospects = Space(use.workload, target).prospects(resolved.schedule).value_or(Prospects{});
    layers[k] = {&use, use.count * prospects.least, use.count * prospects.expected,
                 choice != nullptr ? static_cast<double>(choice->tuned_nanoseconds) : 0};
  });
  double operations = 0;
  for (const Layer& layer : layers)
    operations += (layer.time > 0 ? 1 : -1) * layer.use->count * layer.use->workload.operations();
  std::erase_if(layers, [](const Layer& layer) { return layer.time <= 0; });
  if (layers.empty() || operations < 0) return nullptr;

  const bool is_measured = std::ranges::all_of(layers, [](const Layer& layer) { return layer.nanoseconds > 0; });
  if (is_measured) use_measured_times(layers);
  const double whole = total(layers, &Layer::time);
  std::ranges::stable_sort(layers, std::greater{}, &Layer::lost);
  Json furthest = Json::array();
  for (const Layer& layer : layers | std::views::take(kLayersNamed)) {
    if (layer.lost() < kLossWorthNaming * whole) break;
    furthest.push_back({{"label", layer.use->label},
                        {"node", layer.use->origins.empty() ? "" : layer.use->origins.front().node},
                        {"share_of_time", layer.time / whole},
                        {"share_of_limit", layer.least / layer.time}});
  }
  return {{"share", total(layers, &Layer::least) / whole},
          {"basis", is_measured ? "race" : "estimate"},
          {"furthest", furthest}};
}

}  // namespace tilewright
