// Times, and how near each kernel comes to the machine's peaks.
#pragma once

#include "cli/view.h"

namespace tilewright {

std::unique_ptr<View> cpu_view(Compilation& compilation);

}  // namespace tilewright
