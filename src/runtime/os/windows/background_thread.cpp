#include "runtime/os/background_thread.h"

#include <windows.h>

#include <bit>

#include "runtime/core/run_error.h"

namespace tilewright {
namespace {

DWORD run_work(void* work) {
  static_cast<BackgroundThread::Work*>(work)->run();
  return 0;
}

}  // namespace

BackgroundThread::BackgroundThread(Work& work) {
  HANDLE thread = ::CreateThread(nullptr, 0, run_work, &work, 0, nullptr);
  if (thread == nullptr)
    throw RunError(message("cannot start a thread: Windows gives the error ", ::GetLastError()), RunFailure::kSystem);
  handle_ = reinterpret_cast<std::uintptr_t>(thread);
}

void BackgroundThread::join() const {
  ::WaitForSingleObject(std::bit_cast<HANDLE>(handle_), INFINITE);
  ::CloseHandle(std::bit_cast<HANDLE>(handle_));
}

void BackgroundThread::abandon() const {
  ::CloseHandle(std::bit_cast<HANDLE>(handle_));
  HMODULE own = nullptr;
  ::GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       reinterpret_cast<const char*>(&run_work), &own);
}

void sleep_while_at_most(std::atomic<std::uint32_t>& word, std::uint32_t value, std::chrono::nanoseconds limit) {
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(limit);
  ::WaitOnAddress(&word, &value, sizeof value, static_cast<DWORD>(milliseconds.count()));
}

}  // namespace tilewright
