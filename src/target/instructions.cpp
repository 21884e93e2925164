#include "target/instructions.h"

#include <algorithm>
#include <string_view>

namespace tilewright {

InstructionSet::InstructionSet(const CpuTarget& target) {
  const auto has = [&](std::string_view feature) { return std::ranges::contains(target.features, feature); };
  if (has("neon")) {
    rounds = fuses_multiply_add = converts_float16 = multiplies_by_lane = true;
    dots_bytes = signs_both_bytes = has("dotprod");
    return;
  }
  const int bytes = target.vector_bytes;
  rounds = has("sse4.2") || has("avx");
  fuses_multiply_add = has("fma");
  adds_beside_multiplying = target.cpu.starts_with("znver");
  converts_float16 = has("f16c");
  dots_bytes = (has("avx512vnni") && has("avx512vl")) || (has("avxvnni") && bytes <= 32);
  dots_shorts = bytes <= 16 || (has("avx2") && bytes <= 32) || has("avx512bw");
}

}  // namespace tilewright
