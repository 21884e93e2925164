#include "regress/cycles.h"

#include <nlohmann/json.hpp>

#include "regress/blame.h"

namespace tilewright {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerCycles, label, node, cycles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CycleCount, cycles, offloaded_mac_share, layers)

CycleCount count_cycles(const nlohmann::ordered_json& report) {
  CycleCount count{report["cycles"]["tuned"], report["offloaded_mac_share"]};
  for (const auto& layer : report["layers"])
    count.layers.push_back({layer["label"], layer["node"], layer["cycles"]["tuned"]});
  return count;
}

nlohmann::ordered_json cycle_count_json(const CycleCount& count) { return count; }

std::optional<CycleCount> read_cycle_count(const nlohmann::ordered_json& json) {
  try {
    return json.get<CycleCount>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::vector<LayerLoss> find_losses(const CycleCount& baseline, const CycleCount& candidate) {
  const std::vector<std::int64_t> before = counterparts(candidate.layers, baseline.layers, &LayerCycles::cycles);
  std::vector<LayerLoss> losses;
  for (std::size_t k = 0; k < before.size(); ++k) losses.push_back({candidate.layers[k], before[k]});
  return worst_of(std::move(losses), [](const LayerLoss& loss) { return loss.layer.cycles - loss.baseline_cycles; });
}

}  // namespace tilewright
