#include "runtime/routines/matcher.h"
#include "runtime/routines/strings.h"

namespace tilewright::routines {

void match_strings(const RoutineCall& call) {
  Matcher matcher(call.inputs[1]);
  convert_strings<bool>(call, [&](std::string_view text) { return matcher.matches_whole(text); });
}

}  // namespace tilewright::routines
