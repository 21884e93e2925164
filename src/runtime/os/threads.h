// What a thread pool needs of an operating system (see system.h).
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace tilewright {

// Sleeps until `wake_all`, unless the word has changed already. It may also return for no reason.
void sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t value);
void wake_all(std::atomic<std::uint32_t>& word);

// A mutex for a constinit variable, which std::mutex cannot be on Windows. Each unlock calls the system.
class ConstantMutex {
 public:
  void lock() {
    while (is_locked_.exchange(1) != 0) sleep_while(is_locked_, 1);
  }
  void unlock() {
    is_locked_ = 0;
    wake_all(is_locked_);
  }

 private:
  std::atomic<std::uint32_t> is_locked_ = 0;
};

void yield_core();
int current_core();

// The threads that a pool starts besides its caller's.
class WorkerThreads {
 public:
  WorkerThreads();
  WorkerThreads(const WorkerThreads&) = delete;
  WorkerThreads& operator=(const WorkerThreads&) = delete;
  // Does not join them, since a fork may have left them behind.
  ~WorkerThreads();

  // Call it once. Throws RunError if the system refuses, and those that did start then still have to be joined.
  void start(int count, void (*main)(void* argument), void* argument);
  void join();
  bool empty() const { return state_ == nullptr; }

  // Keeps them off the core of the thread that gives them work, where the system would not do so by itself.
  void avoid(int core);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilewright
