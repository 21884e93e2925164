#include <algorithm>

#include "runtime/routines/routines.h"

namespace tilewright::routines {

void find_keys(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const auto keys = call.inputs[1].elements<std::int64_t>();
  const auto precedes = [&](std::int64_t a, std::int64_t b) {
    return x.type == DType::kString ? call.strings.text(a) < call.strings.text(b) : a < b;
  };
  std::ranges::transform(x.elements<std::int64_t>(), call.outputs.allocate(0, x.dims).elements<std::int64_t>().begin(),
                         [&](std::int64_t key) {
                           const auto found = std::ranges::lower_bound(keys, key, precedes);
                           return found != keys.end() && *found == key ? found - keys.begin() : std::ssize(keys);
                         });
}

}  // namespace tilewright::routines
