#include "compiler/random_models.h"

#include <utility>

#include "runtime/routines/draws.h"

namespace tilewright {
namespace {

constexpr std::size_t kSeedingOption = 1;

bool is_draw(const Step& step) {
  const auto* call = std::get_if<Call>(&step.action);
  return call != nullptr && call->routine == "random_uniform";
}

}  // namespace

bool draws_without_a_seed(const Model& model) {
  bool is_found = false;
  for_each_step(model.graph.main, [&](const Step& step) {
    is_found |=
        is_draw(step) && std::get<Call>(step.action).options[kSeedingOption] == std::to_underlying(Seeding::kFresh);
  });
  return is_found;
}

Model with_repeating_draws(Model model) {
  for_each_block(model.graph.main, [](Block& block) {
    for (Step& step : block.steps) {
      if (is_draw(step)) std::get<Call>(step.action).options[kSeedingOption] = std::to_underlying(Seeding::kRepeating);
    }
  });
  return model;
}

}  // namespace tilewright
