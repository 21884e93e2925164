// The most that this machine can compute and read, measured with plain loops that owe nothing to our code generator.
#pragma once

#include <map>

#include "runtime/os/cpu_target.h"

namespace tilewright {

struct Peaks {
  double operations_per_second = 0;  // In float32, with two for each multiply-add.
  // By the size of the data in bytes, from what fits the first cache to what fits none.
  std::map<double, double> bytes_per_second;

  // For data of this size that are read again and again.
  double bandwidth_for(double bytes) const;
};

// With the target's vectors and threads. Takes about half a second.
Peaks measure_peaks(const CpuTarget& target);

}  // namespace tilewright
