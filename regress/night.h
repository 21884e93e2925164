// One model's night: tune it further, build it, check its outputs, and race it against its baseline.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "regress/suite.h"

namespace tilewright {

struct NightOptions {
  std::string state;
  bool accept = false;
  bool state_is_lost = false;       // Earlier nights have left baselines, and the state has none.
  Wording wording = field_wording;  // For the messages in a result.
  // A client may replace this, to show progress.
  std::function<void(Compiler&, const TuneOptions&)> tune = &Compiler::tune;
};

// Returns the result, whose fields docs/nightly.md lists, and adds it to the history. A broken model is a result too.
nlohmann::ordered_json run_night(const SuiteModel& model, const NightOptions& options);

}  // namespace tilewright
