#include "compiler/draws.h"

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

bool draws_without_a_seed(const Graph& graph) {
  bool is_found = false;
  for_each_step(graph.main, [&](const Step& step) {
    is_found |=
        is_draw(step) && std::get<Call>(step.action).options[kSeedingOption] == std::to_underlying(Seeding::kFresh);
  });
  return is_found;
}

Graph with_repeating_draws(Graph graph) {
  for_each_block(graph.main, [](Block& block) {
    for (Step& step : block.steps) {
      if (is_draw(step)) std::get<Call>(step.action).options[kSeedingOption] = std::to_underlying(Seeding::kRepeating);
    }
  });
  return graph;
}

}  // namespace tilewright
