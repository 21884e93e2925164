// The most that this machine can compute and read, measured with plain loops that owe nothing to our code generator.
#pragma once

#include <map>
#include <set>
#include <string>

#include "runtime/os/cpu_target.h"

namespace tilewright {

struct Peaks {
  // By the kind of factors, as "int16" or "int8-amx", with two operations for each multiply-add. It always has
  // "float32".
  std::map<std::string, double> operations_per_second;
  // By the size of the data in bytes, from what fits the first cache to what fits none.
  std::map<double, double> bytes_per_second;

  // For data of this size that are read again and again.
  double bandwidth_for(double bytes) const;
};

// With the target's vectors and threads, for float32 and these `factors`. Takes about half a second. Factors that have
// no instruction get the peak of the wider ones that kernels use instead.
Peaks measure_peaks(const CpuTarget& target, const std::set<std::string>& factors);

}  // namespace tilewright
