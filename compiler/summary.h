// The results of tuning and of building as JSON: what the command prints, and what Python returns.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "compiler/compilation.h"

namespace tilewright {

// `elapsed` includes the import, and the build of `library` unless that is empty.
nlohmann::ordered_json tuning_summary(Compilation& compilation, const TuneResult& result, Seconds elapsed,
                                      const std::string& library);
nlohmann::ordered_json build_summary(Compilation& compilation, const BuildResult& result, const std::string& library);
// Of a build that was refused for want of tuning.
nlohmann::ordered_json build_summary(Compilation& compilation, const NotTuned& refusal);

}  // namespace tilewright
