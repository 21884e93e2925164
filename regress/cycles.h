// An accelerator's side of a night. Its cycles are exact, so they are compared and not raced.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace tilewright {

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
};

CycleCount count_cycles(const nlohmann::ordered_json& report);

nlohmann::ordered_json cycle_count_json(const CycleCount& count);
std::optional<CycleCount> read_cycle_count(const nlohmann::ordered_json& json);  // Nothing if it is damaged.

struct LayerLoss {
  LayerCycles layer;
  std::int64_t baseline_cycles = 0;  // Zero if the baseline has no such layer.
};

// The layers that lose most, worst first.
std::vector<LayerLoss> find_losses(const CycleCount& baseline, const CycleCount& candidate);

}  // namespace tilewright
