#include "measure/worker/watchdog.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "support/text.h"

namespace tilewright {
namespace {

using namespace std::chrono_literals;

// It counts ticks instead of reading a clock, so that a suspended worker does not blame the candidate.
constexpr std::chrono::milliseconds kTick = 100ms;
constexpr int kTicksPerHeartbeat = 5;

std::array<Bytes, NSIG> last_words;  // The reply for each signal, encoded ahead because a handler may not allocate.

void write_all(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(STDOUT_FILENO, bytes.data(), bytes.size()));
    if (count <= 0) ::_exit(0);
    bytes = bytes.subspan(count);
  }
}

void report_crashes() {
  const rlimit no_core_files{};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT}) {
    last_words.at(signal) =
        encode(Reply{Failure{FailureKind::kCrash, concat("signal ", signal, " (", ::strsignal(signal), ")")}});
    struct sigaction action{};
    action.sa_handler = [](int caught) {
      write_all(last_words[caught]);
      ::_exit(1);
    };
    ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace

Watchdog& Watchdog::start() {
  static auto* const kOnly = new Watchdog;
  report_crashes();
  std::thread([] { kOnly->watch(); }).detach();
  return *kOnly;
}

void Watchdog::send(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(sending_);
  write_all(bytes);
}

std::optional<Bytes> Watchdog::receive() {
  return read_message([this](std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(::read(STDIN_FILENO, bytes.data(), bytes.size()));
      if (count <= 0) return false;
      is_busy_ = true;
      bytes = bytes.subspan(count);
    }
    return true;
  });
}

void Watchdog::rest() {
  is_busy_ = false;
  allowed_seconds_ = 0;
}

void Watchdog::allow(double seconds) {
  note_progress();
  allowed_seconds_ = seconds;
}

void Watchdog::watch() {
  for (std::int64_t tick = 0;; ++tick) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLRDHUP};
    if (::poll(&input, 1, static_cast<int>(kTick.count())) > 0) {
      std::this_thread::sleep_for(500ms);  // The main thread normally sees the end of its input first.
      ::_exit(0);
    }
    const double allowed = allowed_seconds_;
    if (allowed > 0 && idle_ticks_++ * kTick >= std::chrono::duration<double>(allowed)) {
      send(encode(Reply{Failure{FailureKind::kTimeout, concat("no answer within ", allowed, " s")}}));
      ::_exit(1);
    }
    if (is_busy_ && tick % kTicksPerHeartbeat == 0) send(heartbeat());
  }
}

}  // namespace tilewright
