#pragma once

#include "runtime/os/cpu_target.h"

namespace tilewright {

using Target = CpuTarget;

}  // namespace tilewright
