// Checks and times candidates in this process, which a bad one may well end.
#pragma once

#include <functional>
#include <list>
#include <memory>

#include "measure/worker/protocol.h"
#include "runtime/os/memory.h"
#include "runtime/os/thread_pool.h"

namespace tilewright {

class Bench {
 public:
  // `after_run` is called after each run of a kernel, outside the timing.
  explicit Bench(std::function<void()> after_run);
  ~Bench();

  Reply answer(const Request& request);

 private:
  struct Fixture;
  class Launcher;

  Fixture& fixture_for(const Setting& setting);

  std::function<void()> after_run_;
  std::unique_ptr<ThreadPool> pool_;
  std::int64_t touched_scratch_bytes_ = 0;
  Pages temporaries_;            // Shared by all programs, as a model's arena is.
  std::list<Fixture> fixtures_;  // The most recently used first.
};

}  // namespace tilewright
