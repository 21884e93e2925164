// The worker's main loop.
#pragma once

#include <functional>
#include <string>

#include "measure/worker/protocol.h"
#include "tilewright/driver.h"

namespace tilewright {

// For tests, which change what a worker says and hears.
struct ServeHooks {
  std::function<void(Hello&)> on_hello = [](Hello&) {};
  std::function<void(Request&)> on_request = [](Request&) {};
};

// Throws RunError if it has none to give.
using DriverSource = std::function<const tilewright_driver*()>;

// Greets, then answers orders from standard input on standard output until the input ends. `x86_cpu` is as for
// `this_machine`.
void serve(std::string x86_cpu, const ServeHooks& hooks = {}, const DriverSource& get_driver = nullptr);

// Where the calling thread runs, as a Hello says it.
Hello whereabouts();

}  // namespace tilewright
