#include "runtime/os/threads.h"

#include <windows.h>

#include <vector>

#include "runtime/core/run_error.h"

namespace tilewright {

void sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t value) {
  ::WaitOnAddress(&word, &value, sizeof value, INFINITE);
}

void wake_all(std::atomic<std::uint32_t>& word) { ::WakeByAddressAll(&word); }

void yield_core() { ::SwitchToThread(); }
int current_core() { return static_cast<int>(::GetCurrentProcessorNumber()); }

struct WorkerThreads::State {
  void (*main)(void* argument);
  void* argument;
  std::vector<HANDLE> threads;

  static DWORD run(void* state) {
    static_cast<State*>(state)->main(static_cast<State*>(state)->argument);
    return 0;
  }
};

WorkerThreads::WorkerThreads() = default;
WorkerThreads::~WorkerThreads() = default;

void WorkerThreads::start(int count, void (*main)(void* argument), void* argument) {
  if (count == 0) return;
  state_ = std::make_unique<State>(main, argument);
  state_->threads.reserve(count);
  while (std::ssize(state_->threads) < count) {
    HANDLE thread = ::CreateThread(nullptr, 0, State::run, state_.get(), 0, nullptr);
    if (thread == nullptr) {
      throw RunError(message("cannot start ", count + 1, " threads: Windows gives the error ", ::GetLastError()),
                     RunFailure::kSystem);
    }
    state_->threads.push_back(thread);
  }
}

void WorkerThreads::join() {
  if (empty()) return;
  for (HANDLE thread : state_->threads) {
    ::WaitForSingleObject(thread, INFINITE);
    ::CloseHandle(thread);
  }
}

// Windows prefers an idle core for a thread that wakes.
void WorkerThreads::avoid(int /*core*/) {}

}  // namespace tilewright
