// One model's night: tune it further, build it, check its outputs, and race it against its baseline.
//
// The state folder holds tuning.db, its export tuning.jsonl, and a folder for each kind of machine. That has
// history.jsonl, with one result a line, and for each model baseline.json and, for a CPU, baseline.so.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "cli/regress/suite.h"

namespace tilewright {

struct NightOptions {
  std::string state;
  bool accept = false;
};

// Returns the result, whose fields docs/nightly.md lists, and adds it to the history. A broken model is a result too.
nlohmann::ordered_json run_night(SuiteModel model, const NightOptions& options);

}  // namespace tilewright
