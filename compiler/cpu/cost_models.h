// Where the CPU's cost models come from.
#pragma once

#include "cost_model/cost_model.h"
#include "database/log.h"
#include "tilewright/options.h"

namespace tilewright {

// The shipped model, unless `choice` is "none" or names a file that is of this version.
CostModel chosen_cost_model(const std::string& choice, const Notes& on_note);

// The log's trials of these models, to train or score one on: a group for each workload on each CPU. A log holds no
// tasks, so the features have to come from the models again.
Groups logged_examples(const std::vector<std::string>& models, const ModelOptions& options, const Log& log);

}  // namespace tilewright
