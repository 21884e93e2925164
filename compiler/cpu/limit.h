// How far a model is from what the CPU could do, so that a user knows whether tuning will pay. Nothing is run.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/os/cpu_target.h"
#include "search/plans/resolve.h"

namespace tilewright {

// The JSON of `limit`, which docs/commands.md describes. Null if too little of the model can be judged.
nlohmann::ordered_json limit_fields(const Resolution& resolution, const CpuTarget& target);

}  // namespace tilewright
