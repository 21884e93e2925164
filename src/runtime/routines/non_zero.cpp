#include <algorithm>
#include <array>

#include "runtime/routines/routines.h"

namespace tilewright::routines {

void non_zero(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto flags = x.elements<std::uint8_t>();
  const std::int64_t rank = std::ssize(x.dims);
  const std::int64_t count = std::ranges::count_if(flags, [](std::uint8_t flag) { return flag != 0; });
  const auto places = call.outputs.allocate(0, std::array{rank, count}).elements<std::int64_t>();
  if (places.empty()) return;
  // Without a branch to mispredict: each position is written, and only one that counts is kept.
  for (std::int64_t position = 0, found = 0; found < count; ++position) {
    places[found] = position;
    found += flags[position] != 0 ? 1 : 0;
  }
  for (std::int64_t axis = rank - 1; axis > 0; --axis) {
    for (std::int64_t found = 0; found < count; ++found) {
      places[axis * count + found] = places[found] % x.dims[axis];
      places[found] /= x.dims[axis];
    }
  }
}

}  // namespace tilewright::routines
