#include "runtime/os/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <limits>
#include <vector>

#include "runtime/core/run_error.h"
#include "runtime/os/memory.h"
#include "runtime/os/system.h"
#include "runtime/os/threads.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

using std::chrono::microseconds;
using std::chrono::nanoseconds;

// Long enough to bridge a serial phase or the gap between two calls, since waking a core takes tens of microseconds.
constexpr microseconds kSpinTime{1000};
// With more threads than cores, a spinning thread keeps a working one waiting.
constexpr microseconds kCrowdedSpinTime{5};
constexpr microseconds kSelfishSpinTime{100};

// Avoids false sharing, given that cores fetch cache lines in pairs.
constexpr std::size_t kApart = 2 * kCacheLineBytes;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Whether `ready` came true in time.
template <typename Ready>
bool spin(nanoseconds limit, Ready ready) {
  if (ready()) return true;
  const nanoseconds deadline = monotonic_time() + limit;
  do {
    for (int turn = 0; turn < 32; ++turn) {
      relax();
      if (ready()) return true;
    }
  } while (monotonic_time() < deadline);
  return false;
}

struct alignas(8) Range {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  std::uint32_t size() const { return end - begin; }
};

// What is left of one thread's part of the work.
class alignas(kApart) Share {
 public:
  enum class End : std::uint8_t { kFront, kBack };

  void assign(Range range) { left_.store(range, std::memory_order_release); }
  bool empty() const { return left_.load().size() == 0; }

  // Portions shrink as the share does: few claims, and yet the threads finish together.
  Range take(End end) {
    Range left = left_.load(std::memory_order_relaxed);
    while (left.size() > 0) {
      const std::uint32_t portion = std::max(left.size() / 4, 1U);
      const std::uint32_t cut = end == End::kFront ? left.begin + portion : left.end - portion;
      const Range front{left.begin, cut};
      const Range back{cut, left.end};
      if (left_.compare_exchange_weak(left, end == End::kFront ? back : front, std::memory_order_acquire)) {
        return end == End::kFront ? front : back;
      }
    }
    return {};
  }

 private:
  std::atomic<Range> left_;
};

}  // namespace

// `job_` needs no lock or generation count. A thread reads it only between taking a range and reporting that range
// done, and the job cannot end or be replaced until then.
class ThreadPool::Team {
 public:
  explicit Team(int threads)
      : shares_(static_cast<std::size_t>(threads)),
        has_spare_cores_(threads == 1 || threads <= available_threads()),
        spin_time_(has_spare_cores_ ? kSpinTime : kCrowdedSpinTime) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    if (lost_threads()) return;
    dismiss();
    workers_.join();
  }

  void start_workers() {
    arrived_ = 1;
    sharers_ = threads();
    const auto main = [](void* team) { static_cast<Team*>(team)->serve(static_cast<Team*>(team)->arrive()); };
    workers_.start(threads() - 1, main, this);
  }

  // The first thread to come calls `work`, because no other is certain to come while it waits.
  void lead_with(const tilewright_host& host, const std::function<void()>& work) {
    std::exception_ptr failure;
    auto job = [&] {
      if (const int thread = arrive(); thread > 0) return serve(thread);
      try {
        work();
      } catch (...) {
        failure = std::current_exception();
      }
      dismiss();
    };
    arrived_ = 0;
    stopping_ = false;
    host.parallel_for(
        host.context, shares_.size(), [](void* call, std::size_t /*i*/) { (*static_cast<decltype(job)*>(call))(); },
        &job);
    if (arrived_ == 0) throw RunError("the host's parallel_for ran no job", RunFailure::kSystem);
    if (failure) std::rethrow_exception(failure);
  }

  int threads() const { return static_cast<int>(shares_.size()); }
  bool lost_threads() const { return !workers_.empty() && process_ != process_id(); }

  void share_out(std::int64_t items, const void* context, RangeFunction function) {
    job_ = {function, context, items, (items >> 31) + 1};
    const std::int64_t units = ceil_div(items, job_.items_per_unit);
    sharers_ = std::max(sharers_, arrived_.load(std::memory_order_relaxed));
    const auto boundary = [&](int thread) { return static_cast<std::uint32_t>(ceil_div(units * thread, sharers_)); };
    for (int thread = sharers_ - 1; thread >= 0; --thread) {
      shares_[thread].assign({boundary(thread), boundary(thread + 1)});
    }
    keep_workers_off_this_core();
    wake_workers();

    due_ += static_cast<std::uint32_t>(units);
    for (int turn = 0; turn < threads(); ++turn) due_ -= drain(0, turn);
    await_reports();
  }

  std::byte* scratch(int thread) const { return scratch_.data() + thread * scratch_stride_; }

  void reserve_scratch(std::int64_t bytes) {
    if (bytes <= scratch_stride_) return;
    if (bytes > std::numeric_limits<std::int64_t>::max() / 2 / threads()) throw std::bad_alloc();
    // Whole pages, because prefetchers run on to the end of one.
    const std::int64_t stride = round_up(bytes, 4096);
    scratch_ = Pages(stride * threads());
    scratch_stride_ = stride;
  }

 private:
  // Ranges count units of one or more items, so that both of their ends fit in one atomic word.
  struct Job {
    RangeFunction function = nullptr;
    const void* context = nullptr;
    std::int64_t items = 0;
    std::int64_t items_per_unit = 1;
  };

  // Works on the share `turn` places after the thread's own until it is empty. Returns the units done.
  std::uint32_t drain(int thread, int turn) {
    Share& share = shares_[(thread + turn) % threads()];
    const Share::End end = turn == 0 ? Share::End::kFront : Share::End::kBack;
    std::uint32_t done = 0;
    for (Range range = share.take(end); range.size() > 0; range = share.take(end)) {
      job_.function(job_.context, range.begin * job_.items_per_unit,
                    std::min(range.end * job_.items_per_unit, job_.items), thread);
      done += range.size();
    }
    return done;
  }

  int arrive() { return arrived_++; }

  void dismiss() {
    stopping_ = true;
    wake_workers();
  }

  void serve(int thread) {
    while (await_work(shares_[thread])) {
      for (int turn = 0; turn < threads(); ++turn) {
        const std::uint32_t done = drain(thread, turn);
        if (done == 0) continue;
        reported_ += done;
        if (caller_sleeps_) wake_all(reported_);
      }
    }
  }

  // False when it is time to stop.
  bool await_work(const Share& share) {
    const auto called = [&] { return !share.empty() || stopping_; };
    const auto called_after_yielding = [&] {
      yield_core();
      return called();
    };
    while (!spin(std::min<nanoseconds>(spin_time_, kSelfishSpinTime), called) &&
           !spin(spin_time_, called_after_yielding)) {
      const std::uint32_t bedtime = bedtime_.fetch_or(1) | 1;
      if (!called()) sleep_while(bedtime_, bedtime);
    }
    return !stopping_;
  }

  void wake_workers() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (bedtime_ % 2 == 0) return;
    ++bedtime_;
    wake_all(bedtime_);
  }

  void await_reports() {
    if (spin(spin_time_, [&] { return reported_ == due_; })) return;
    // An idle core lets the system bring over a worker that was descheduled in the middle of its range.
    caller_sleeps_ = true;
    for (std::uint32_t seen = reported_; seen != due_; seen = reported_) sleep_while(reported_, seen);
    caller_sleeps_ = false;
  }

  void keep_workers_off_this_core() {
    const int cpu = current_core();
    if (cpu == caller_cpu_) return;
    caller_cpu_ = cpu;
    if (has_spare_cores_ && !lost_threads()) workers_.avoid(cpu);
  }

  // Read by all, and seldom written.
  std::vector<Share> shares_;
  const bool has_spare_cores_;
  const nanoseconds spin_time_;
  Pages scratch_;
  std::int64_t scratch_stride_ = 0;
  std::atomic<int> arrived_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> caller_sleeps_ = false;
  std::atomic<std::uint32_t> bedtime_ = 0;  // Odd while a worker may be asleep.

  alignas(kApart) Job job_;
  alignas(kApart) std::atomic<std::uint32_t> reported_ = 0;  // All the units that workers have ever done. It wraps.

  // The caller's own.
  alignas(kApart) std::uint32_t due_ = 0;  // What `reported_` will be when the job is done.
  int sharers_ = 1;  // The most threads that have ever come. A host may have fewer than were asked for.
  int caller_cpu_ = -1;
  const std::int64_t process_ = process_id();
  WorkerThreads workers_;
};

ThreadPool::ThreadPool(int threads) : team_(std::make_unique<Team>(std::max(threads, 1))) { team_->start_workers(); }
ThreadPool::~ThreadPool() = default;

int ThreadPool::threads() const { return team_->threads(); }
bool ThreadPool::lost_threads() const { return team_->lost_threads(); }
void ThreadPool::reserve_scratch(std::int64_t bytes) { team_->reserve_scratch(bytes); }

void ThreadPool::borrow(const tilewright_host& host, const std::function<void()>& work) {
  if (!guests_ || guests_->threads() != host.threads) guests_ = std::make_unique<Team>(host.threads);
  const auto swap_teams = [](ThreadPool* pool) { pool->team_.swap(pool->guests_); };
  swap_teams(this);
  const std::unique_ptr<ThreadPool, decltype(swap_teams)> swapped_back(this);
  team_->lead_with(host, work);
}

void ThreadPool::share_out(std::int64_t items, const void* context, RangeFunction function) {
  if (items <= 0) return;
  if (items == 1 || threads() == 1) {
    function(context, 0, items, 0);
  } else {
    team_->share_out(items, context, function);
  }
}

KernelStatus ThreadPool::run(const PhaseCall& call) {
  struct alignas(kApart) Phase {
    PhaseCall call;
    const Team* team;
    const MathTable* math;
    mutable std::atomic<KernelStatus> status;
  };
  reserve_scratch(call.scratch_bytes);
  const Phase phase{call, team_.get(), &math_table(), KernelStatus::kOk};
  share_out(call.items, &phase, [](const void* context, std::int64_t begin, std::int64_t end, int thread) {
    const auto& [call, team, math, status] = *static_cast<const Phase*>(context);
    const KernelStatus result = call.function(call.buffers, call.sizes, team->scratch(thread), begin, end, math);
    if (result != KernelStatus::kOk) status = result;
  });
  return phase.status;
}

}  // namespace tilewright
