#include "runtime/os/linux/topology.h"

#include <algorithm>

#include "runtime/core/run_error.h"
#include "runtime/os/linux/system_files.h"

namespace tilewright {
namespace {

std::vector<int> those_in(std::vector<int> cores, const std::vector<int>& others, bool are_in = true) {
  std::erase_if(cores, [&](int core) { return std::ranges::contains(others, core) != are_in; });
  return cores;
}

// Intel's efficiency cores have a device of their own, and Arm's a lower capacity.
std::vector<int> big_ones(const std::vector<int>& cores, const std::string& root) {
  return those_in(strongest_of(cores, root), read_number_list(root + "/sys/devices/cpu_atom/cpus"), false);
}

std::vector<int> node_of(int home, const std::string& root) {
  const std::string nodes = root + "/sys/devices/system/node/";
  for (const int node : read_number_list(nodes + "online")) {
    std::vector<int> cores = read_number_list(message(nodes, "node", node, "/cpulist"));
    if (std::ranges::contains(cores, home)) return cores;
  }
  return {};
}

bool has_physical_cores(int count, const std::vector<int>& cores, const std::string& root) {
  std::vector<int> counted;
  for (auto core = cores.begin(); core != cores.end() && count > 0; ++core) {
    if (std::ranges::contains(counted, *core)) continue;
    counted.append_range(
        read_number_list(message(root, "/sys/devices/system/cpu/cpu", *core, "/topology/thread_siblings_list")));
    --count;
  }
  return count == 0;
}

}  // namespace

std::vector<int> cores_for_threads(int threads, const std::vector<int>& allowed, int home, const std::string& root) {
  if (threads >= std::ssize(allowed)) return allowed;
  const std::vector<int> big = big_ones(allowed, root);
  const std::vector<int> node = node_of(home, root);
  for (const std::vector<int>& cores : {those_in(big, node), big, those_in(allowed, node)}) {
    if (has_physical_cores(threads, cores, root)) return cores;
  }
  return allowed;
}

}  // namespace tilewright
