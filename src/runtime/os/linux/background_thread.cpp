#include "runtime/os/background_thread.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <ctime>

#include "runtime/core/run_error.h"

// An old glibc has these in libdl, which a library does not need. A program without it cannot unload one either.
#pragma weak dladdr
#pragma weak dlopen

namespace tilewright {
namespace {

void* run_work(void* work) {
  static_cast<BackgroundThread::Work*>(work)->run();
  return nullptr;
}

}  // namespace

BackgroundThread::BackgroundThread(Work& work) {
  pthread_t thread{};
  if (const int error = ::pthread_create(&thread, nullptr, run_work, &work))
    throw RunError(message("cannot start a thread: ", std::strerror(error)), RunFailure::kSystem);
  handle_ = thread;
}

void BackgroundThread::join() const { ::pthread_join(handle_, nullptr); }

void BackgroundThread::abandon() const {
  ::pthread_detach(handle_);
  Dl_info own{};
  if (&::dladdr != nullptr && &::dlopen != nullptr && ::dladdr(reinterpret_cast<void*>(&run_work), &own) != 0)
    ::dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void sleep_while_at_most(std::atomic<std::uint32_t>& word, std::uint32_t value, std::chrono::nanoseconds limit) {
  constexpr std::int64_t kInSecond = 1'000'000'000;
  const timespec time{.tv_sec = limit.count() / kInSecond, .tv_nsec = limit.count() % kInSecond};
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, &time);
}

}  // namespace tilewright
