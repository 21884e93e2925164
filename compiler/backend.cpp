#include "compiler/backend.h"

#include <filesystem>

#include "compiler/cpu/compile.h"

namespace tilewright {

std::string Backend::model_name() const { return std::filesystem::path(model_.source.path).filename(); }

SampleInputs Backend::sample_inputs() const {
  SampleInputs inputs{.are_generated = model_.given_inputs.empty()};
  for (std::size_t set = 0; set < model_.typical.size(); ++set)
    inputs.sets.push_back(tilewright::sample_inputs(model_, options_.seed, set));
  return inputs;
}

Library Backend::build_and_load(const Plan& plan, Randomness randomness) const {
  return link_and_load(compile(plan, {}, randomness), testbed_.workers());
}

}  // namespace tilewright
