#include <algorithm>

#include "runtime/routines/routines.h"
#include "support/random.h"

namespace tilewright::routines {

void random_uniform(const RoutineCall& call) {
  Rng rng(call.draws.next_seed(static_cast<Seeding>(call.options[1]), call.options[0]));
  const TensorView result = call.outputs.allocate(0, call.inputs[0].elements<std::int64_t>());
  if (result.type == DType::kFloat64) {
    std::ranges::generate(result.elements<double>(), [&] { return rng.uniform(); });
  } else {
    // Rounding a double could give 1.
    std::ranges::generate(result.elements<float>(), [&] { return static_cast<float>(rng.next() >> 40) * 0x1p-24F; });
  }
}

}  // namespace tilewright::routines
