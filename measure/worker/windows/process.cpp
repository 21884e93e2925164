// Standard input and output go through their handles, since the C library's would translate line ends.
#include "measure/worker/process.h"

#include <io.h>
#include <windows.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <utility>

#include "measure/worker/protocol.h"

namespace tilewright {
namespace {

constexpr DWORD kAbort = STATUS_FATAL_APP_EXIT;

std::map<DWORD, Bytes> last_words;  // The reply for each exception, encoded ahead because a handler may not allocate.
HANDLE output = ::GetStdHandle(STD_OUTPUT_HANDLE);

DWORD one_transfer_of(std::size_t bytes) { return static_cast<DWORD>(std::min<std::size_t>(bytes, 1 << 20)); }

void report_if_fatal(DWORD exception) {
  const auto found = last_words.find(exception);
  if (found == last_words.end()) return;
  write_output(found->second);
  end_process(1);
}

}  // namespace

std::string machine_identity() {
  std::array<char, 256> name{};
  DWORD size = name.size();
  ::GetComputerNameExA(ComputerNamePhysicalDnsHostname, name.data(), &size);
  return windows_identity(name.data());
}

// Windows would otherwise slow down a program that has no window, to save power.
int prepare_for_timing() {
  PROCESS_POWER_THROTTLING_STATE full_speed{.Version = PROCESS_POWER_THROTTLING_CURRENT_VERSION,
                                            .ControlMask = PROCESS_POWER_THROTTLING_EXECUTION_SPEED,
                                            .StateMask = 0};
  ::SetProcessInformation(::GetCurrentProcess(), ProcessPowerThrottling, &full_speed, sizeof full_speed);
  return 0;
}

bool is_input_a_terminal() {
  DWORD mode = 0;
  return ::GetConsoleMode(::GetStdHandle(STD_INPUT_HANDLE), &mode) != 0;
}

std::size_t read_input(std::span<std::byte> bytes) {
  DWORD count = 0;
  ::ReadFile(::GetStdHandle(STD_INPUT_HANDLE), bytes.data(), one_transfer_of(bytes.size()), &count, nullptr);
  return count;
}

void write_output(std::span<const std::byte> bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    if (::WriteFile(output, bytes.data(), one_transfer_of(bytes.size()), &count, nullptr) == 0) end_process(0);
  }
}

// A pipe cannot be polled while another thread reads it. But an idle worker sees the end of its input, and a busy one
// fails to write its next heartbeat.
bool has_tuner_gone(std::chrono::milliseconds wait) {
  ::Sleep(static_cast<DWORD>(wait.count()));
  return false;
}

void reserve_output() {
  ::DuplicateHandle(::GetCurrentProcess(), output, ::GetCurrentProcess(), &output, 0, FALSE, DUPLICATE_SAME_ACCESS);
  ::_dup2(2, 1);
  ::SetStdHandle(STD_OUTPUT_HANDLE, ::GetStdHandle(STD_ERROR_HANDLE));
}

void report_crashes() {
  constexpr auto kCrashes = std::to_array<std::pair<DWORD, const char*>>({
      {EXCEPTION_ACCESS_VIOLATION, "access violation"},
      {EXCEPTION_ILLEGAL_INSTRUCTION, "illegal instruction"},
      {EXCEPTION_PRIV_INSTRUCTION, "privileged instruction"},
      {EXCEPTION_INT_DIVIDE_BY_ZERO, "division by zero"},
      {EXCEPTION_INT_OVERFLOW, "integer overflow"},
      {EXCEPTION_STACK_OVERFLOW, "stack overflow"},
      {EXCEPTION_BREAKPOINT, "breakpoint"},
      {kAbort, "aborted"},
  });
  for (const auto& [exception, cause] : kCrashes)
    last_words[exception] = encode(Reply{Failure{FailureKind::kCrash, cause}});
  ::SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  // Kernels have no unwind tables, and only this kind of handler is found without them.
  ::AddVectoredExceptionHandler(0, [](EXCEPTION_POINTERS* caught) -> LONG {
    report_if_fatal(caught->ExceptionRecord->ExceptionCode);
    return EXCEPTION_CONTINUE_SEARCH;
  });
  std::signal(SIGABRT, [](int /*signal*/) { report_if_fatal(kAbort); });
}

void end_process(int status) {
  ::TerminateProcess(::GetCurrentProcess(), status);
  std::unreachable();
}

}  // namespace tilewright
