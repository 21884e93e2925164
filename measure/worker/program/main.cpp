// The worker as a small static program, which also runs on a machine that has nothing else of Tilewright.
#include <cstdio>
#include <exception>
#include <string_view>

#include "measure/worker/program/cpu_name.h"
#include "measure/worker/serve.h"

int main(int argc, char** argv) {
  // It may be installed under the name `tune`.
  if (argc > 2 || (argc == 2 && std::string_view(argv[1]) != "worker")) {
    std::fprintf(stderr, "This is Tilewright's worker (%s). Give its command to a tuner, which will start it.\n",
                 tilewright::worker_version().c_str());
    return 2;
  }
  try {
    tilewright::serve(tilewright::x86_cpu_name());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
