#include "measure/worker/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "measure/worker/protocol.h"
#include "runtime/os/linux/system_files.h"
#include "runtime/os/system.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::array<Bytes, NSIG> last_words;  // The reply for each signal, encoded ahead because a handler may not allocate.
int output = STDOUT_FILENO;

}  // namespace

std::string machine_identity() { return read_system_file("/proc/sys/kernel/random/boot_id"); }

int prepare_for_timing() {
  const std::vector<int> big = big_cores();
  const auto little = static_cast<int>(allowed_cores().size() - big.size());
  cpu_set_t cores{};
  for (const int core : big) CPU_SET(core, &cores);
  if (little > 0) ::sched_setaffinity(0, sizeof cores, &cores);
  return little;
}

bool is_input_a_terminal() { return ::isatty(STDIN_FILENO) != 0; }

std::size_t read_input(std::span<std::byte> bytes) {
  return std::max<ssize_t>(TEMP_FAILURE_RETRY(::read(STDIN_FILENO, bytes.data(), bytes.size())), 0);
}

void write_output(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(output, bytes.data(), bytes.size()));
    if (count <= 0) end_process(0);
    bytes = bytes.subspan(count);
  }
}

bool has_tuner_gone(std::chrono::milliseconds wait) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLRDHUP};
  return ::poll(&input, 1, static_cast<int>(wait.count())) > 0;
}

void reserve_output() {
  output = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
}

void report_crashes() {
  const rlimit no_core_files{};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT}) {
    last_words.at(signal) =
        encode(Reply{Failure{FailureKind::kCrash, concat("signal ", signal, " (", ::strsignal(signal), ")")}});
    struct sigaction action{};
    action.sa_handler = [](int caught) {
      write_output(last_words[caught]);
      end_process(1);
    };
    ::sigaction(signal, &action, nullptr);
  }
}

void end_process(int status) { ::_exit(status); }

}  // namespace tilewright
