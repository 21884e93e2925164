#include <set>

#include "codegen/codegen.h"
#include "target/instructions.h"
#include "target/tile_instructions.h"

namespace tilewright {

// CPUs with the same vectors differ in their dot-product instructions. LLVM may use any feature that is enabled, so
// one that a library is not to demand has to be switched off.
std::vector<std::string> features_needed(const std::vector<Phase>& phases, const CpuTarget& target) {
  std::set<std::string_view> unused;
  for (const Instruction& row : all_instructions()) unused.insert(row.extension);
  for (const TileInstruction& row : all_tile_instructions()) unused.insert(row.extension);
  for (const Phase& phase : phases) {
    for (const Dot& dot : dots_of_tiles(phase.body)) unused.erase(tile_instruction_for(dot, target)->extension);
    for (const Expr& dot : collect(phase.body, Op::kDot)) unused.erase(instruction_for(dot_of(*dot), target).extension);
  }
  std::vector<std::string> features = target.features;
  std::erase_if(features, [&](const std::string& feature) { return unused.contains(feature); });
  return features;
}

}  // namespace tilewright
