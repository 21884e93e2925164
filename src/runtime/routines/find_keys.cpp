#include "runtime/routines/elements.h"
#include "runtime/routines/routines.h"

namespace tilewright::routines {

void find_keys(const RoutineCall& call) {
  constexpr std::int64_t kWorkOfSearch = 8;
  const TensorView& x = call.inputs[0];
  const auto wanted = x.elements<std::int64_t>();
  const auto keys = call.inputs[1].elements<std::int64_t>();
  const auto slots = call.inputs[2].elements<HashSlot>();
  const auto positions = call.outputs.allocate(0, x.dims).elements<std::int64_t>();
  share_if_large(call.pool, x.size(), x.size() * kWorkOfSearch, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::uint64_t digest = x.type == DType::kString ? call.strings.digest(wanted[i]) : wanted[i];
      const HashSlot found = find_slot(slots, digest, [&](HashSlot position) { return keys[position] == wanted[i]; });
      positions[i] = found == kEmptySlot ? std::ssize(keys) : found;
    }
  });
}

}  // namespace tilewright::routines
