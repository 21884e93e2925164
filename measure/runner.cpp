#include "measure/runner.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "measure/interrupt.h"
#include "measure/worker/serve.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using namespace std::chrono_literals;
using Duration = RunnerOptions::Duration;

constexpr std::chrono::milliseconds kWakePeriod = 100ms;
constexpr Duration kShortestPause = 50ms;
constexpr Duration kLongestPause = 60s;
constexpr Duration kWorthMentioning = 5s;
// A command that has failed this often and never worked is no reason to go on waiting.
constexpr int kMostFalseStarts = 3;
// A request that loses this many workers is given up, since it may be what kills them, as by exhausting their memory.
constexpr int kMostLosses = 5;
constexpr int kMostUnansweredInARow = 3;

bool share_cores(const Hello& a, const Hello& b) {
  return a.boot == b.boot && std::ranges::find_first_of(a.cores, b.cores) != a.cores.end();
}

// As when a tuner under WSL starts a worker on the Windows around it.
bool is_windows_on_this_machine(const Hello& hello) {
  std::array<char, 256> host_name{};
  ::gethostname(host_name.data(), host_name.size() - 1);
  return hello.boot == windows_identity(host_name.data());
}

std::string describe(const Machine& machine) {
  return concat(machine.cpu, " with ", machine.threads, " threads, caches of ", join(machine.cache_bytes, "/"),
                " bytes, and ", join(machine.features, " "));
}

}  // namespace

struct Runner::Job {
  std::uint64_t ticket = 0;
  Bytes order;
  bool has_failed = false;
  int losses = 0;
  const Slot* lost_by = nullptr;
};

// A place for one worker.
struct Runner::Slot {
  std::string command;
  Hello hello;
  WorkerProcess* process = nullptr;  // Null while it is down.
  bool is_busy = false;
  std::optional<std::string> loss;  // Set when `converse` loses the worker, so that the slot's thread restarts it.
  bool has_worked = false;
  bool is_abandoned = false;
  int losses_in_a_row = 0;

  bool is_up() const { return process != nullptr && !loss; }
  bool is_hopeless() const { return is_abandoned || (!has_worked && losses_in_a_row >= kMostFalseStarts); }
  std::string name() const { return command.empty() ? "the worker" : concat("worker '", command, "'"); }
};

Runner::Runner(RunnerOptions options) : options_(std::move(options)), own_(whereabouts()) {
  for (const std::string& command : options_.commands) slots_.push_back({command});
  for (Slot& slot : slots_)
    threads_.emplace_back([this, &slot](const std::stop_token& stop) { keep_running(slot, stop); });
}

// Stops all threads before any is joined, since each may take a moment to end.
Runner::~Runner() { std::ranges::for_each(threads_, &std::jthread::request_stop); }

void Runner::keep_running(Slot& slot, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::optional<WorkerProcess> process;
    try {
      process.emplace(slot.command, options_.longest_silence, stop);
      admit(slot, process->await_hello(options_.longest_wait));
      feed(slot, *process, stop);
    } catch (const Interrupted&) {
      return;
    } catch (const std::exception& error) {
      if (process && process->has_twin()) return abandon(slot, error.what());
      process.reset();
      note_loss(slot, error.what());
      Lock lock(mutex_);
      const Duration pause = std::min(kShortestPause * (1 << std::min(slot.losses_in_a_row - 1, 20)), kLongestPause);
      changed_.wait_for(lock, stop, pause, [] { return false; });
    }
  }
}

void Runner::admit(Slot& slot, const Hello& hello) {
  if (hello.version != worker_version()) {
    throw WorkerLost(concat("it is version ", hello.version, ", and the tuner ", worker_version(),
                            "; replace it with the worker program that this tuner writes"));
  }
  if (const std::string objection = options_.objection(hello.machine); !objection.empty()) throw WorkerLost(objection);
  const Lock lock(mutex_);
  if (first_ && hello.machine != first_->machine) {
    throw WorkerLost(concat("its machine (", describe(hello.machine), ") is unlike the first worker's (",
                            describe(first_->machine), ")"));
  }
  if (first_ && !hello.driver_error.empty()) throw WorkerLost(hello.driver_error);
  if (first_ && hello.device != first_->device)
    throw WorkerLost(concat("its device is '", hello.device, "', and the first worker's '", first_->device, "'"));
  if (!first_) first_ = hello;
  slot.hello = hello;
  slot.has_worked = true;
}

void Runner::note_loss(Slot& slot, const std::string& cause) {
  const Lock lock(mutex_);
  latest_loss_ = concat(slot.name(), slot.has_worked ? " was lost: " : " did not start: ", cause);
  if (slot.losses_in_a_row++ == 0) news_.push_back(latest_loss_ + "; it will be started again");
  changed_.notify_all();
}

void Runner::abandon(Slot& slot, const std::string& cause) {
  const Lock lock(mutex_);
  latest_loss_ = concat(slot.name(), " cannot be used: ", cause);
  news_.push_back(latest_loss_);
  slot.is_abandoned = true;
  changed_.notify_all();
}

bool Runner::may_start(const Slot& slot) const {
  return slot.is_up() && !slot.is_busy && std::ranges::none_of(slots_, [&](const Slot& other) {
           return other.is_busy && share_cores(slot.hello, other.hello);
         });
}

std::optional<Runner::Job> Runner::take_job(const Slot& slot) {
  if (!may_start(slot)) return std::nullopt;
  const bool is_alone = std::ranges::count_if(slots_, &Slot::is_up) == 1;
  const auto next = std::ranges::find_if(jobs_, [&](const Job& job) { return is_alone || job.lost_by != &slot; });
  if (next == jobs_.end()) return std::nullopt;
  Job job = std::move(*next);
  jobs_.erase(next);
  return job;
}

// Sends jobs to the worker. Returns when it has to be restarted.
void Runner::feed(Slot& slot, WorkerProcess& process, const std::stop_token& stop) {
  Lock lock(mutex_);
  std::optional<Job> job;
  const auto leave = [&] {
    slot.process = nullptr;
    slot.is_busy = false;
    changed_.notify_all();
  };
  slot.process = &process;
  changed_.notify_all();
  try {
    for (bool is_fresh = true; !stop.stop_requested();) {
      changed_.wait_for(lock, stop, kWakePeriod, [&] { return slot.loss || (job = take_job(slot)); });
      if (slot.loss) throw WorkerLost(*std::exchange(slot.loss, std::nullopt));
      if (!job) {
        if (!slot.is_busy) process.check_alive();
        continue;
      }
      slot.is_busy = true;
      lock.unlock();
      Reply reply = process.ask(job->order);
      lock.lock();
      slot.is_busy = false;
      slot.losses_in_a_row = unanswered_in_a_row_ = 0;
      const bool has_failed = reply.failure.has_value();
      // An earlier kernel may have damaged the worker, so a failure counts only on a fresh one or the second time.
      if (has_failed && !is_fresh && reply.failure->kind != FailureKind::kTimeout &&
          !std::exchange(job->has_failed, true)) {
        jobs_.push_front(std::move(*job));
      } else {
        answers_.push_back({job->ticket, std::move(reply)});
      }
      job.reset();
      is_fresh = false;
      changed_.notify_all();
      if (has_failed) break;
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    if (job && ++job->losses < kMostLosses) {
      job->lost_by = &slot;
      jobs_.push_front(std::move(*job));
    } else if (job) {
      ++unanswered_in_a_row_;
      answers_.push_back({job->ticket});
    }
    leave();
    throw;
  }
  leave();
}

void Runner::give_up(std::string_view what) const {
  throw InputError({Term::kWorker, concat(what, latest_loss_.empty() ? "" : "; ", latest_loss_),
                    say("try the command by hand; ", Term::kWorkerWait, " allows more time for a queue or a reboot")});
}

void Runner::wait_until(Lock& lock, const std::function<bool()>& is_ready) {
  for (Duration alone{};;) {
    stop_if_interrupted();
    const bool is_any_up = std::ranges::any_of(slots_, &Slot::is_up);
    if (!is_any_up && !is_ready()) {
      if (std::ranges::all_of(slots_, &Slot::is_hopeless)) give_up("there is no worker");
      if (alone >= options_.longest_wait)
        give_up(concat("no worker has been up for ", options_.longest_wait.count(), " s"));
    }
    // Hold warnings back at first: if no worker ever starts, the error above says the same.
    if (first_ || alone > kWorthMentioning) std::ranges::for_each(std::exchange(news_, {}), options_.on_news);
    if (is_ready()) return;
    const auto start = std::chrono::steady_clock::now();
    changed_.wait_for(lock, kWakePeriod);
    const Duration before = alone;
    // A suspended tuner has not been waiting.
    alone = is_any_up ? 0s : alone + std::min<Duration>(std::chrono::steady_clock::now() - start, 2 * kWakePeriod);
    if (before <= kWorthMentioning && alone > kWorthMentioning) news_.emplace_back("waiting for a worker");
  }
}

Hello Runner::hello() {
  Lock lock(mutex_);
  wait_until(lock, [&] { return first_.has_value(); });
  return first_.value_or(Hello{});
}

std::size_t Runner::width() const {
  const Lock lock(mutex_);
  std::vector<const Hello*> apart;
  for (const Slot& slot : slots_) {
    const auto is_neighbour = [&](const Hello* other) { return share_cores(slot.hello, *other); };
    if (slot.is_up() && std::ranges::none_of(apart, is_neighbour)) apart.push_back(&slot.hello);
  }
  return apart.size();
}

bool Runner::shares_our_cores() const {
  const Lock lock(mutex_);
  return std::ranges::any_of(slots_, [&](const Slot& slot) {
    return slot.command.empty() || share_cores(slot.hello, own_) || is_windows_on_this_machine(slot.hello);
  });
}

void Runner::submit(std::uint64_t ticket, Request request) {
  request.timeout = options_.timeout.count();
  Bytes order = encode(Order(std::move(request)));
  const Lock lock(mutex_);
  jobs_.push_back({ticket, std::move(order)});
  changed_.notify_all();
}

Answer Runner::collect() {
  Lock lock(mutex_);
  wait_until(lock, [&] { return !answers_.empty(); });
  Answer answer = std::move(answers_.front());
  answers_.pop_front();
  if (!answer.reply && unanswered_in_a_row_ >= kMostUnansweredInARow) give_up("the workers answer nothing");
  return answer;
}

bool Runner::has_answer() const {
  const Lock lock(mutex_);
  return !answers_.empty();
}

void Runner::converse(const std::function<void(WorkerProcess&)>& talk) {
  for (int losses = 0; losses < kMostLosses; ++losses) {
    Lock lock(mutex_);
    wait_until(lock, [&] {
      if (home_ != nullptr && home_->is_up() && home_->losses_in_a_row == 0) return may_start(*home_);
      home_ = &*std::ranges::min_element(
          slots_, {}, [](const Slot& slot) { return std::pair(!slot.is_up(), slot.losses_in_a_row); });
      return may_start(*home_);
    });
    Slot& slot = *home_;
    WorkerProcess& process = *slot.process;
    slot.is_busy = true;
    lock.unlock();
    const auto hand_back = [&](std::optional<std::string> loss) {
      lock.lock();
      slot.is_busy = false;
      if (!loss) slot.losses_in_a_row = 0;
      if (loss) latest_loss_ = *loss;
      slot.loss = std::move(loss);
      changed_.notify_all();
    };
    try {
      talk(process);
      hand_back(std::nullopt);
      return;
    } catch (const WorkerLost& error) {
      hand_back(error.what());
    } catch (const std::exception& error) {
      hand_back(error.what());
      throw;
    }
  }
  const Lock lock(mutex_);
  give_up("one worker after another was lost, perhaps for want of memory");
}

}  // namespace tilewright
