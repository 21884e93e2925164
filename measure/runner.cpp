#include "measure/runner.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include "measure/interrupt.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using namespace std::chrono_literals;
using Duration = std::chrono::duration<double>;

constexpr Duration kStartTimeout = 60s;
constexpr std::chrono::milliseconds kPollPeriod = 20ms;

[[noreturn]] void fail_to_start(const std::vector<std::string>& command, std::string_view cause) {
  throw InputError(
      {.where = concat("worker '", join(command, " "), "'"), .cause = concat("it did not start: ", cause)});
}

}  // namespace

// A child with a socket for its standard input and output. It has a process group of its own, so that Ctrl-C reaches
// the tuner alone and is not taken for a crash.
class Runner::Process {
 public:
  explicit Process(std::vector<std::string> command) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      fail_to_start(command, std::generic_category().message(errno));
    }
    std::vector<char*> arguments;
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error = posix_spawnp(&id_, arguments[0], &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    socket_ = ends[0];
    if (error != 0) {
      close(socket_);
      fail_to_start(command, std::generic_category().message(error));
    }
  }

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  ~Process() {
    if (id_ != 0) end();
    close(socket_);
  }

  // Skips whatever comes first, such as a login banner.
  bool await_greeting() {
    std::string text;
    while (!text.ends_with(kGreeting)) {
      if (!receive(std::as_writable_bytes(std::span(&text.append(1, ' ').back(), 1)), kStartTimeout)) return false;
    }
    return true;
  }

  // These return false if the process has gone, or has not responded for `timeout`.
  bool send(std::span<const std::byte> bytes, Duration timeout) {
    while (!bytes.empty() && await(POLLOUT, timeout)) {
      const ssize_t count = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (count <= 0) return false;
      bytes = bytes.subspan(count);
    }
    return bytes.empty();
  }

  bool receive(std::span<std::byte> bytes, Duration timeout) {
    while (!bytes.empty() && await(POLLIN, timeout)) {
      const ssize_t count = recv(socket_, bytes.data(), bytes.size(), 0);
      if (count <= 0) return false;
      bytes = bytes.subspan(count);
    }
    return bytes.empty();
  }

  // Kills the process if it still lives, and says why it did not respond.
  Failure end() {
    kill(-id_, SIGKILL);
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    if (waited_in_vain_) return {FailureKind::kTimeout, concat("no answer within ", waited_in_vain_->count(), " s")};
    if (WIFSIGNALED(status)) {
      return {FailureKind::kCrash, concat("signal ", WTERMSIG(status), " (", strsignal(WTERMSIG(status)), ")")};
    }
    return {FailureKind::kCrash, concat("exit status ", WEXITSTATUS(status))};
  }

 private:
  // Counts short waits instead of reading a clock, so that a suspended tuner does not blame the candidate.
  bool await(short event, Duration timeout) {
    for (Duration waited{}; waited < timeout; waited += kPollPeriod) {
      stop_if_interrupted();
      pollfd wanted{.fd = socket_, .events = event};
      if (poll(&wanted, 1, static_cast<int>(kPollPeriod.count())) > 0) return true;
    }
    waited_in_vain_ = timeout;
    return false;
  }

  pid_t id_ = 0;
  int socket_ = -1;
  std::optional<Duration> waited_in_vain_;
};

Runner::Runner(RunnerOptions options) : options_(std::move(options)) {}
Runner::~Runner() = default;

void Runner::rest() { process_.reset(); }

Reply Runner::attempt(const Bytes& request) {
  if (!process_) {
    process_ = std::make_unique<Process>(options_.command);
    if (!process_->await_greeting()) fail_to_start(options_.command, std::exchange(process_, nullptr)->end().cause);
  }
  if (process_->send(request, options_.timeout)) {
    const auto receive = [&](std::span<std::byte> bytes) { return process_->receive(bytes, options_.timeout); };
    while (const std::optional<Bytes> message = read_message(receive)) {
      if (!message->empty()) return decode_reply(*message);
    }
  }
  return {.failure = process_->end()};
}

Reply Runner::run(const Request& request) {
  const Bytes message = encode(request);
  while (true) {
    const bool is_fresh = !process_;
    Reply reply = attempt(message);
    if (!reply.failure) return reply;
    rest();  // A bad kernel may have damaged anything in the worker.
    // So may an earlier one have, or something else may have killed it: only a fresh worker's word is final.
    if (is_fresh || reply.failure->kind == FailureKind::kTimeout) return reply;
  }
}

}  // namespace tilewright
