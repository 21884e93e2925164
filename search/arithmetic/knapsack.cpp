#include "search/arithmetic/knapsack.h"

#include <cmath>
#include <queue>
#include <ranges>

namespace tilewright {
namespace {

struct Change {
  double worth = 0;  // Seconds gained for each unit of squared error.
  std::size_t layer = 0;
  std::size_t from = 0;
  std::size_t to = 0;

  auto operator<=>(const Change&) const = default;
};

}  // namespace

Picks fastest_within(double allowance, std::span<const LayerOptions> layers) {
  Picks picks(layers.size());
  std::priority_queue<Change> changes;
  const auto offer_changes = [&](std::size_t layer) {
    const LayerOption& now = layers[layer][picks[layer]];
    for (const auto& [to, option] : std::views::enumerate(layers[layer])) {
      const double gain = now.seconds - option.seconds;
      const double cost = option.squared_error - now.squared_error;
      if (gain > 0 && std::isfinite(cost))
        changes.push({cost > 0 ? gain / cost : INFINITY, layer, picks[layer], static_cast<std::size_t>(to)});
    }
  };
  for (std::size_t layer = 0; layer < layers.size(); ++layer) offer_changes(layer);
  while (!changes.empty()) {
    const auto [worth, layer, from, to] = changes.top();
    changes.pop();
    const double cost = layers[layer][to].squared_error - layers[layer][from].squared_error;
    if (picks[layer] != from || cost > allowance) continue;
    allowance -= cost;
    picks[layer] = to;
    offer_changes(layer);
  }
  return picks;
}

LayerOption total_of(const Picks& picks, std::span<const LayerOptions> layers) {
  LayerOption total;
  for (const auto& [pick, options] : std::views::zip(picks, layers)) {
    total.seconds += options[pick].seconds;
    total.squared_error += options[pick].squared_error;
  }
  return total;
}

}  // namespace tilewright
