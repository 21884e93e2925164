#pragma once

#include <llvm/Pass.h>

namespace tilewright {

// Turns each masked store of one known lane into a scalar store. LLVM 22 does that too, but with AVX-512 it forgets a
// truncation that it has merged into the store, and so writes the wide element over the lane's neighbours.
llvm::Pass* create_lone_lane_pass();

}  // namespace tilewright
