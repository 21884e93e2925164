#include "measure/race/timing.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace tilewright {

namespace {

// Steps that share a kernel may run at different sizes, so the work of a call is their mean.
void add_calls(StepTime& total, const StepTime& step) {
  total.calls += step.calls;
  const double share = static_cast<double>(step.calls) / static_cast<double>(total.calls);
  total.operations = std::lerp(total.operations, step.operations, share);
  total.bytes = std::lerp(total.bytes, step.bytes, share);
}

}  // namespace

double quantile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  const double rank = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)], rank - std::floor(rank));
}

std::vector<StepTime> kernel_times(const Library& library, const NamedArrays& inputs, int runs) {
  struct Kernel {
    StepTime total;
    std::vector<double> seconds;  // For each run.
  };
  std::map<std::string, Kernel> kernels;
  for (int run = 0; run < runs; ++run) {
    for (const StepTime& step : library.profile(inputs).steps) {
      const std::string& key = step.workload.empty() ? step.label : step.workload;
      const auto [entry, is_new] = kernels.try_emplace(key, step, std::vector<double>(runs));
      if (run == 0 && !is_new) add_calls(entry->second.total, step);
      entry->second.seconds[run] += step.seconds;
    }
  }
  std::vector<StepTime> times;
  for (auto& [key, kernel] : kernels) {
    kernel.total.seconds = quantile(kernel.seconds, 0.5);
    times.push_back(kernel.total);
  }
  std::ranges::stable_sort(times, std::greater{}, &StepTime::seconds);
  return times;
}

}  // namespace tilewright
