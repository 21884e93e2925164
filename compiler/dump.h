// Writes the graph levels of BuildOptions::dump. The linker adds the kernels'.
#pragma once

#include "graph/passes/passes.h"
#include "graph/rewrites/plan.h"

namespace tilewright {

// Creates the folder. With the options that it returns, the passes write NN-PASS.graph there. An empty name is none.
PassOptions dumping_to(const std::string& folder, PassOptions options);

// plan.txt: each rewrite that the passes could make with what was chosen, and each task with its layout and schedule.
void dump_plan(const std::string& folder, const Graph& graph, const std::vector<Layout>& layouts, const Plan& plan,
               const SizeValues& typical);

}  // namespace tilewright
