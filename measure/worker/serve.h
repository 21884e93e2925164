// The worker's main loop.
#pragma once

#include <functional>

#include "measure/worker/protocol.h"

namespace tilewright {

// Greets, then answers requests from standard input on standard output until the input ends. If the tuner goes away
// while a candidate hangs, this ends the process. Each request passes through `intercept` first, if that is given.
void serve(const std::function<void(Request&)>& intercept = {});

}  // namespace tilewright
