// The worker as a small program, which also runs on a machine that has nothing else of Tilewright.
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "measure/worker/driver_file.h"
#include "measure/worker/program/cpu_name.h"
#include "measure/worker/serve.h"
#include "runtime/core/run_error.h"

namespace {

const tilewright_driver* driver_at([[maybe_unused]] const std::string& path) {
#ifdef TILEWRIGHT_STATIC_GLIBC
  tilewright::refuse("this worker is a static program, which cannot load a driver; write it as a dynamic one");
#else
  return tilewright::load_driver(path);
#endif
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  // It may be installed under the name `tune`.
  if (!arguments.empty() && arguments.front() == "worker") arguments.erase(arguments.begin());
  const bool has_driver = arguments.size() == 2 && arguments.front() == tilewright::kDriverArgument;
  if (!arguments.empty() && !has_driver) {
    std::fprintf(stderr, "This is Tilewright's worker (%s). Give its command to a tuner, which will start it.\n",
                 tilewright::worker_version().c_str());
    return 2;
  }
  try {
    tilewright::serve(tilewright::x86_cpu_name(), {},
                      has_driver ? std::bind_front(driver_at, arguments.back()) : tilewright::DriverSource());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
