#include "accelerator/partition/sites.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "accelerator/partition/noise.h"

namespace tilewright::accelerator {
namespace {

// For a node that has not estimated its own.
double noise_of_inputs(const Lowering& lowering, const ModelNode& node) {
  double noise = 0;
  for (const TensorId id : lowering.network.variables(node)) {
    const auto upload = std::ranges::find(lowering.uploads, id, &Upload::tensor);
    const float step = lowering.is_resident(id)           ? lowering.placements.at(id).quantisation.scale
                       : upload != lowering.uploads.end() ? upload->quantisation.scale
                                                          : 0;
    noise += rounding_noise(spread_of(lowering, id), step);
  }
  return noise;
}

float root_mean_square(std::span<const float> gains) {
  if (gains.empty()) return 1;
  return std::sqrt(std::transform_reduce(gains.begin(), gains.end(), gains.begin(), 0.0F) / gains.size());
}

}  // namespace

std::vector<Site> sites_of(const Lowering& lowering, const Offload& offload, const SizeValues& typical) {
  const Network& network = lowering.network;
  const auto elements = [&](TensorId id) {
    return static_cast<double>(typical_value(product(network.whole_shape(id)), typical));
  };
  std::vector<Site> sites;
  for (const auto& [node, outcome] : lowering.outcomes) {
    const Verdict& verdict = offload.verdicts[network.position(*node)];
    const Precision& precision = *outcome.precision;
    Site site{.name = site_of(network, *node),
              .label = outcome.label,
              .node = node->origin.node,
              .precision = &precision,
              .input = node->inputs[0],
              .result = outcome.result,
              .macs = verdict.macs,
              .cycles = outcome.cycles * static_cast<double>(offload.regions.at(verdict.region - 1).repeats()),
              .cpu_cycles = (verdict.macs + elements(outcome.result)) / lowering.options.host_speed,
              .operand_noise = outcome.noise ? *outcome.noise : noise_of_inputs(lowering, *node)};
    if (precision.is_wide) {
      // The CPU reads an input once for its steps and once for each half, and then each pass's sums.
      double converted = elements(outcome.result) * (1 + int{precision.splits_inputs} + int{precision.splits_weights});
      for (const TensorId id : network.variables(*node))
        converted += elements(id) * ((id == site.input ? precision.splits_inputs : precision.splits_weights) ? 3 : 2);
      site.cycles += converted / lowering.options.host_speed;
    } else if (lowering.is_resident(site.result)) {
      const Quantisation& quantisation = lowering.placements.at(site.result).quantisation;
      site.result_step = quantisation.scale * root_mean_square(lowering.gains_of(quantisation));
      site.result_noise = rounding_noise(spread_of(lowering, site.result), site.result_step);
    }
    sites.push_back(std::move(site));
  }
  return sites;
}

}  // namespace tilewright::accelerator
