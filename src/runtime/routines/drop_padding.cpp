#include <algorithm>

#include "runtime/routines/routines.h"

namespace tilewright::routines {

void drop_padding(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto rank = static_cast<std::size_t>(call.inputs[1].elements<std::int64_t>()[0]);
  std::ranges::copy(x.bytes(), call.outputs.allocate(0, x.dims.last(rank)).data);
}

}  // namespace tilewright::routines
