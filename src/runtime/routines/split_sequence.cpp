#include <algorithm>
#include <array>

#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {

void split_sequence(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const AroundAxis around(x.dims, call.options[0]);
  const std::int64_t slice = around.inner * bytes_of(x.type);
  const auto lengths = call.inputs[1].elements<std::int64_t>();
  std::byte* to = call.outputs.allocate(0, std::array{x.size()}).data;
  const auto refuse_lengths = [&] { refuse("cannot split an extent of ", around.length, " into ", lengths); };
  std::int64_t start = 0;
  for (const std::int64_t length : lengths) {
    if (length < 0 || length > around.length - start) refuse_lengths();
    for (std::int64_t outer = 0; outer < around.outer; ++outer) {
      to = std::copy_n(x.data + (outer * around.length + start) * slice, length * slice, to);
    }
    start += length;
  }
  if (start != around.length) refuse_lengths();
}

}  // namespace tilewright::routines
