// Which of a machine's cores a pool's threads should run on. Tests give a `root` to read instead of "/".
#pragma once

#include <string>
#include <vector>

namespace tilewright {

// The fewest compromises that give each thread a physical core: big cores of one NUMA node, big cores anywhere, any
// cores of one node, and else all of `allowed`. The node is that of the core `home`. SMT siblings count as one core,
// and both stay in the set, since the system spreads threads over them better than a fixed choice would.
std::vector<int> cores_for_threads(int threads, const std::vector<int>& allowed, int home,
                                   const std::string& root = "");

}  // namespace tilewright
