#include "compiler/accelerator/trades.h"

#include <algorithm>

namespace tilewright {

OffloadOptions with_choices(OffloadOptions settings, const Trade& trade) {
  for (const LayerTrade& layer : trade.layers) {
    settings.choices[layer.site] = layer.choice;
    settings.scales.steps.insert_range(layer.steps);
  }
  return settings;
}

bool lists(const Trade& trade, std::span<const Site> sites) {
  const LayerArithmetics listed = trade.arithmetics();
  return listed.size() == sites.size() && std::ranges::all_of(sites, [&](const Site& site) {
           return listed.contains(site.name) && listed.at(site.name).arithmetic == site.precision->name;
         });
}

}  // namespace tilewright
