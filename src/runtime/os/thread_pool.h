// Runs the work items of a phase on several threads, the caller among them.
//
// Each thread starts on its own contiguous share of the items, so that data stays on its core from one phase to the
// next, and then steals from the ends of the other shares. A phase ends when its items are done, whoever did them, so
// a thread that is asleep or descheduled holds nobody up. Idle threads spin for a millisecond and then sleep.
// Use a pool from one thread at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/core/c_types.h"
#include "runtime/core/kernel_abi.h"
#include "runtime/os/system.h"

namespace tilewright {

struct PhaseCall {
  PhaseFunction function = nullptr;
  void* const* buffers = nullptr;
  const std::int64_t* sizes = nullptr;
  std::int64_t items = 0;
  std::int64_t scratch_bytes = 0;  // For each thread.
};

class ThreadPool {
 public:
  // Starts `threads - 1` threads. Throws RunError if the system refuses.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const;

  // Runs every item, also after one has failed. Allocates only if the scratch memory has to grow.
  KernelStatus run(const PhaseCall& call);
  void reserve_scratch(std::int64_t bytes);

  // Calls `body(begin, end)` on ranges that together cover [0, items). It may not throw.
  template <typename Body>
  void for_ranges(std::int64_t items, const Body& body) {
    share_out(items, &body, [](const void* context, std::int64_t begin, std::int64_t end, int /*thread*/) {
      (*static_cast<const Body*>(context))(begin, end);
    });
  }

  // Calls `work` on one of the host's threads. Until it returns, the others that the host sends take the place of the
  // pool's own. So a whole model costs the host's pool one hand-over, and not one for each phase.
  void borrow(const tilewright_host& host, const std::function<void()>& work);

  // Whether the threads were left behind by a fork. The pool then still works, but on the caller alone.
  bool lost_threads() const;

 private:
  using RangeFunction = void (*)(const void* context, std::int64_t begin, std::int64_t end, int thread);
  void share_out(std::int64_t items, const void* context, RangeFunction function);

  class Team;
  std::unique_ptr<Team> team_;
  std::unique_ptr<Team> guests_;  // Swapped with `team_` while threads are borrowed.
};

}  // namespace tilewright
