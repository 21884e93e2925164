// The decisions that make a difference to a workload, and the values worth trying for each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/schedule.h"
#include "schedules/analysis/anatomy.h"

namespace tilewright {

inline constexpr std::int64_t kMostParts = 1 << 20;

struct Knob {
  std::string name;
  std::vector<std::int64_t> choices;  // Ascending.
};

std::vector<Knob> knobs_of(const std::string& form, const Anatomy& anatomy, const Context& context);

// A tile that spills is not worth a trial.
bool fits_registers(const Schedule& schedule, const Anatomy& anatomy, const Context& context);

// Why no workload could use the decision.
std::optional<std::string> objection_to(const std::string& name, std::int64_t value);

}  // namespace tilewright
