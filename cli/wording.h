// What the command line calls the options and actions that the compiler's messages mention.
#pragma once

#include <string>

#include "support/error.h"

namespace tilewright {

std::string flag_wording(Term term);

inline std::string worded(const Message& message) { return message.text(flag_wording); }

}  // namespace tilewright
