#include "runtime/os/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <limits>
#include <vector>

#include "runtime/core/run_error.h"
#include "runtime/os/linux/topology.h"
#include "runtime/os/linux/worker_affinity.h"
#include "runtime/os/system.h"

namespace tilewright {
namespace {

cpu_set_t cores_for(int threads) {
  cpu_set_t cores{};
  for (const int core : cores_for_threads(threads, allowed_cores(), current_core())) CPU_SET(core, &cores);
  return cores;
}

// Threads that start in this scope inherit a mask that blocks signals, so the host program's own threads get them.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    ::sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) ::sigdelset(&blocked, fault);
    ::pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void sleep_while(std::atomic<std::uint32_t>& word, std::uint32_t value) {
  ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void wake_all(std::atomic<std::uint32_t>& word) {
  ::syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, std::numeric_limits<int>::max());
}

void yield_core() { ::sched_yield(); }
int current_core() { return ::sched_getcpu(); }

struct WorkerThreads::State {
  void (*main)(void* argument);
  void* argument;
  std::vector<WorkerAffinity> threads;

  static void* run(void* state) {
    static_cast<State*>(state)->main(static_cast<State*>(state)->argument);
    return nullptr;
  }
};

WorkerThreads::WorkerThreads() = default;
WorkerThreads::~WorkerThreads() = default;

void WorkerThreads::start(int count, void (*main)(void* argument), void* argument) {
  if (count == 0) return;
  const SignalsBlocked blocked;
  state_ = std::make_unique<State>(main, argument);
  state_->threads.reserve(count);
  const cpu_set_t cores = cores_for(count + 1);
  while (std::ssize(state_->threads) < count) {
    pthread_t thread{};
    if (const int error = ::pthread_create(&thread, nullptr, State::run, state_.get()))
      throw RunError(message("cannot start ", count + 1, " threads: ", std::strerror(error)), RunFailure::kSystem);
    state_->threads.emplace_back(thread, cores);
  }
}

void WorkerThreads::join() {
  if (empty()) return;
  for (const WorkerAffinity& worker : state_->threads) ::pthread_join(worker.thread(), nullptr);
}

void WorkerThreads::avoid(int core) {
  if (empty()) return;
  const cpu_set_t program_cores = cores_of_the_program();
  for (WorkerAffinity& worker : state_->threads) worker.avoid(core, program_cores);
}

}  // namespace tilewright
