// What running something takes. A CPU is timed, and an emulator counts cycles, so a cost says which it is.
#pragma once

namespace tilewright {

enum class CostUnit { kNanoseconds, kCycles };

constexpr const char* name_of(CostUnit unit) { return unit == CostUnit::kCycles ? "cycles" : "nanoseconds"; }

struct Cost {
  double amount = 0;
  CostUnit unit = CostUnit::kNanoseconds;
};

}  // namespace tilewright
