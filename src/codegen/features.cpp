#include <algorithm>

#include "codegen/codegen.h"

namespace tilewright {

// CPUs with the same vectors differ in their instructions for integer dot products. LLVM may use any feature that is
// enabled, so one that a library is not to demand has to be switched off.
std::vector<std::string> features_needed(const std::vector<Phase>& phases, const CpuTarget& target) {
  const auto has = [&](std::string_view feature) { return std::ranges::contains(target.features, feature); };
  const bool has_dots = std::ranges::any_of(phases, [](const Phase& phase) {
    return contains(phase.body, Op::kDotBytes) || contains(phase.body, Op::kDotShorts);
  });
  std::vector<std::string> features = target.features;
  std::erase_if(features, [&](const std::string& feature) {
    // AVX-512's encoding of VNNI serves every width, and more CPUs with AVX-512 have it.
    if (feature == "avxvnni") return !has_dots || (has("avx512vnni") && has("avx512vl"));
    return (feature == "avx512vnni" || feature == "dotprod") && !has_dots;
  });
  return features;
}

}  // namespace tilewright
