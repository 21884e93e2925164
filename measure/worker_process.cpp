#include "measure/worker_process.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "link/support_files.h"
#include "measure/interrupt.h"
#include "support/child.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kPollPeriod = 50ms;
constexpr std::size_t kLongestBanner = 1 << 16;

// A worker exits at the end of its input, but ssh does not read input while it connects, nor srun while it is queued.
// So this script joins their process group, and kills it when the tuner dies. SIGTERM first lets srun cancel its job.
constexpr const char* kGuard = "trap '' TERM HUP; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0";

std::string local_worker() {
#ifdef TILEWRIGHT_SANITIZED_WORKER
  return TILEWRIGHT_SANITIZED_WORKER;
#else
  return native_support_file("worker");
#endif
}

// Starts a program with a socket for its standard input and output, and returns our end of that.
int start_on_socket(const std::vector<std::string>& arguments, pid_t group, pid_t& child) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw WorkerLost(std::generic_category().message(errno));
  try {
    child = start_child(arguments, {{{ends[1], STDIN_FILENO}, {ends[1], STDOUT_FILENO}}, group});
  } catch (const InputError& error) {
    for (const int end : ends) ::close(end);
    throw WorkerLost(error.what());
  }
  ::close(ends[1]);
  return ends[0];
}

bool has_hung_up(int socket) {
  pollfd wanted{.fd = socket, .events = POLLRDHUP};
  return ::poll(&wanted, 1, 0) > 0;
}

// The child's status, if every process that shares its socket ends within `patience`: a shell exits before its srun has
// cancelled the job. The status is 0 if the host program has reaped the child.
std::optional<int> status_within(pid_t child, int socket, std::chrono::milliseconds patience) {
  constexpr auto kStep = 2ms;
  for (int status = 0; patience >= 0ms; patience -= kStep) {
    if (has_hung_up(socket) && ::waitpid(child, &status, WNOHANG) != 0) return status;
    std::this_thread::sleep_for(kStep);
  }
  return std::nullopt;
}

}  // namespace

WorkerProcess::WorkerProcess(const std::string& command, Duration longest_silence, std::stop_token stop)
    : longest_silence_(longest_silence), stop_(std::move(stop)) {
  // In a process group of its own, so that Ctrl-C reaches the tuner alone.
  if (command.empty()) {
    socket_ = start_on_socket({local_worker()}, ChildOptions::kNewGroup, child_);
    return;
  }
  lifeline_ = start_on_socket({"/bin/sh", "-c", kGuard}, ChildOptions::kNewGroup, guard_);
  try {
    socket_ = start_on_socket({"/bin/sh", "-c", command}, guard_, child_);
  } catch (const WorkerLost&) {
    end();
    throw;
  }
}

WorkerProcess::~WorkerProcess() { end(); }

// Ends everything that the command has started, and says how the command itself ended.
std::string WorkerProcess::end() {
  const pid_t group = guard_ != 0 ? guard_ : child_;
  if (group == 0) return {};
  std::optional<int> status;
  if (child_ != 0) {
    ::shutdown(socket_, SHUT_WR);
    status = status_within(child_, socket_, 300ms);
    if (!status) {
      for (const int signal : {SIGTERM, SIGCONT}) ::kill(-group, signal);
      status = status_within(child_, socket_, 5s);
    }
    ::close(socket_);
  }
  if (guard_ != 0 || !status) ::kill(-group, SIGKILL);
  if (child_ != 0 && !status) status = await_child(child_);
  if (guard_ != 0) {
    await_child(guard_);
    ::close(lifeline_);
  }
  child_ = guard_ = 0;
  const int ending = status.value_or(0);
  if (WIFSIGNALED(ending)) return concat("signal ", WTERMSIG(ending), " (", ::strsignal(WTERMSIG(ending)), ")");
  return concat("exit status ", WEXITSTATUS(ending));
}

// Counts short waits instead of reading a clock, so that a suspended tuner does not give up on its workers.
void WorkerProcess::await(short events, Duration patience) {
  for (Duration waited{}; waited < patience; waited += kPollPeriod) {
    stop_if_interrupted();
    if (stop_.stop_requested()) throw Interrupted();
    pollfd wanted{.fd = socket_, .events = events};
    if (::poll(&wanted, 1, static_cast<int>(kPollPeriod.count())) > 0) return;
  }
  throw WorkerLost(concat("no sign of life for ", patience.count(), " s"));
}

void WorkerProcess::send(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    await(POLLOUT, longest_silence_);
    const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count <= 0) throw WorkerLost(end());
    bytes = bytes.subspan(count);
  }
}

void WorkerProcess::receive(std::span<std::byte> bytes, Duration patience) {
  while (!bytes.empty()) {
    await(POLLIN, patience);
    const ssize_t count = ::recv(socket_, bytes.data(), bytes.size(), 0);
    if (count <= 0) throw WorkerLost(end());
    bytes = bytes.subspan(count);
  }
}

Bytes WorkerProcess::next_message() {
  bool is_length = true;  // Lengths and messages take turns.
  const auto fill = [&](std::span<std::byte> bytes) {
    receive(bytes, longest_silence_);
    // A second greeting cannot be mistaken for a length, since no message is that long.
    if (std::exchange(is_length, !is_length) &&
        std::ranges::equal(bytes, std::as_bytes(std::span(kGreeting)).first(bytes.size()))) {
      has_twin_ = true;
      throw WorkerLost("it starts several workers on one stream; make it start one, as `srun -n1 --whole` does");
    }
    return true;
  };
  Bytes message;
  while (message.empty()) message = read_message(fill).value_or(Bytes{});
  return message;
}

Hello WorkerProcess::await_hello(Duration patience) {
  for (std::string text; !text.ends_with(kGreeting);) {
    if (text.size() == kLongestBanner) throw WorkerLost("it prints something else than a worker's greeting");
    receive(std::as_writable_bytes(std::span(&text.append(1, ' ').back(), 1)), patience);
  }
  try {
    return decode_hello(next_message());
  } catch (const InputError& error) {
    throw WorkerLost(error.problem().cause.text());
  }
}

Reply WorkerProcess::ask(const Bytes& order) {
  send(order);
  try {
    return decode_reply(next_message());
  } catch (const InputError& error) {
    throw WorkerLost(error.problem().cause.text());
  }
}

void WorkerProcess::check_alive() {
  if (has_hung_up(socket_)) throw WorkerLost(end());
}

}  // namespace tilewright
