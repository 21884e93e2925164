// The worker's main loop.
#pragma once

#include <functional>
#include <string>

#include "measure/worker/protocol.h"

namespace tilewright {

// For tests, which change what a worker says and hears.
struct ServeHooks {
  std::function<void(Hello&)> on_hello = [](Hello&) {};
  std::function<void(Request&)> on_request = [](Request&) {};
};

// Greets, then answers orders from standard input on standard output until the input ends. `x86_cpu` is as for
// `this_machine`. `driver_path` may be empty.
void serve(std::string x86_cpu, const ServeHooks& hooks = {}, const std::string& driver_path = "");

// Where the calling thread runs, as a Hello says it.
Hello whereabouts();

}  // namespace tilewright
