// Distributes requests among worker processes, on this machine or on others.
//
// A crash or a hang of a kernel costs one trial and comes back as a Failure. A worker that is lost costs none: its
// request goes to another, and its command is started again after a pause that doubles. All workers are of one kind of
// machine, that of the first. Those that share cores take turns. Call a Runner from one thread.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "measure/worker_process.h"

namespace tilewright {

struct RunnerOptions {
  using Duration = WorkerProcess::Duration;

  std::vector<std::string> commands{""};  // As for WorkerProcess.
  Duration timeout{10};                   // For one run of a kernel.
  Duration longest_silence{10};           // A worker that is busy sends a heartbeat twice a second.
  Duration longest_wait{600};             // For a command to greet, and for any worker at all.
  // Says why a worker's machine is unsuitable, or returns an empty string.
  std::function<std::string(const Machine&)> objection = [](const Machine&) { return ""; };
  std::function<void(const std::string&)> on_news = [](const std::string&) {};
};

struct Answer {
  std::uint64_t ticket = 0;
  std::optional<Reply> reply;  // Absent if one worker after another was lost over the request.
};

// Whatever waits throws InputError once the workers are gone for good, and Interrupted after Ctrl-C.
class Runner {
 public:
  explicit Runner(RunnerOptions options);
  ~Runner();

  // Waits for the first worker, and returns its Hello.
  Hello hello();

  // The workers that are up, counting as one those that take turns.
  std::size_t width() const;
  // Whether one of them times on the caller's cores, which should then be idle.
  bool shares_our_cores() const;

  void submit(std::uint64_t ticket, Request request);
  // The next answer, in any order.
  Answer collect();
  bool has_answer() const;

  // Gives `talk` the sole use of a worker, always the same one. If that is lost, `talk` is called again with another.
  void converse(const std::function<void(WorkerProcess&)>& talk);

 private:
  struct Job;
  struct Slot;
  using Lock = std::unique_lock<std::mutex>;

  // Each slot has a thread that runs `keep_running`.
  void keep_running(Slot& slot, const std::stop_token& stop);
  void admit(Slot& slot, const Hello& hello);
  void feed(Slot& slot, WorkerProcess& process, const std::stop_token& stop);
  void abandon(Slot& slot, const std::string& cause);
  void note_loss(Slot& slot, const std::string& cause);

  bool may_start(const Slot& slot) const;
  std::optional<Job> take_job(const Slot& slot);
  void wait_until(Lock& lock, const std::function<bool()>& is_ready);
  [[noreturn]] void give_up(std::string_view what) const;

  const RunnerOptions options_;
  const Hello own_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Hello> first_;
  std::list<Job> jobs_;
  std::deque<Answer> answers_;
  std::vector<std::string> news_;
  std::string latest_loss_;
  int unanswered_in_a_row_ = 0;
  Slot* home_ = nullptr;  // The one that `converse` uses.

  std::vector<Slot> slots_;
  std::vector<std::jthread> threads_;
};

}  // namespace tilewright
