#include <algorithm>

#include "runtime/routines/routines.h"

namespace tilewright::routines {

void concat_strings(const RoutineCall& call) {
  const auto results = call.outputs.allocate(0, call.inputs[0].dims).elements<StringHandle>();
  std::ranges::transform(
      call.inputs[0].elements<StringHandle>(), call.inputs[1].elements<StringHandle>(), results.begin(),
      [&](StringHandle a, StringHandle b) { return call.strings.intern(call.strings.text(a) + call.strings.text(b)); });
}

}  // namespace tilewright::routines
