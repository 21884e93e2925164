#include "runtime/routines/strings.h"

namespace tilewright::routines {

void match_strings(const RoutineCall& call) {
  const LocaleScope locale(alphabet_of(call));
  const std::string& expression = call.strings.text(call.inputs[1].elements<StringHandle>()[0]);
  convert_strings<bool>(call, compile_pattern(expression, call.options[0] != 0));
}

}  // namespace tilewright::routines
