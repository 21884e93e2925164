// Has requests answered by a worker process, so that a crash or a hang costs one trial and comes back as a Failure.
// Use one Runner per set of cores, and keep those cores idle while it runs: anything else distorts its timings.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "measure/worker/protocol.h"

namespace tilewright {

struct RunnerOptions {
  std::vector<std::string> command{"/proc/self/exe", "worker"};
  std::chrono::duration<double> timeout{10};  // For one run of a kernel.
};

class Runner {
 public:
  explicit Runner(RunnerOptions options);
  ~Runner();

  // Starts a worker if there is none. Throws InputError if that fails, and Interrupted after Ctrl-C.
  Reply run(const Request& request);

  // Ends the worker, which frees its memory.
  void rest();

 private:
  class Process;

  Reply attempt(const Bytes& request);

  RunnerOptions options_;
  std::unique_ptr<Process> process_;
};

}  // namespace tilewright
