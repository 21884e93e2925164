// --cost-model, which names what a search starts from.
#pragma once

#include <string>

#include "cli/command_line.h"
#include "cost_model/cost_model.h"

namespace tilewright {

void add_cost_model_option(Command command, std::string& choice);

// The shipped model, unless `choice` is "none" or names a file that is of this version.
CostModel chosen_cost_model(const std::string& choice);

}  // namespace tilewright
