// A thread for calls that may never return. The folders linux/ and windows/ each implement it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace tilewright {

// Call `join` or `abandon`, once.
class BackgroundThread {
 public:
  struct Work {
    virtual ~Work() = default;
    virtual void run() noexcept = 0;
  };

  // Throws RunError if the system refuses.
  explicit BackgroundThread(Work& work);

  void join() const;
  // Lets it go on alone. The library that holds this code then stays loaded until the process ends.
  void abandon() const;

 private:
  std::uintptr_t handle_ = 0;
};

// As `sleep_while` of threads.h, but for no longer than `limit`.
void sleep_while_at_most(std::atomic<std::uint32_t>& word, std::uint32_t value, std::chrono::nanoseconds limit);

}  // namespace tilewright
