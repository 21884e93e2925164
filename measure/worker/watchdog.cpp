#include "measure/worker/watchdog.h"

#include <chrono>
#include <thread>

#include "measure/worker/process.h"
#include "support/text.h"

namespace tilewright {
namespace {

using namespace std::chrono_literals;

// It counts ticks instead of reading a clock, so that a suspended worker does not blame the candidate.
constexpr std::chrono::milliseconds kTick = 100ms;
constexpr int kTicksPerHeartbeat = 5;

}  // namespace

Watchdog& Watchdog::start() {
  static auto* const kOnly = new Watchdog;
  report_crashes();
  std::thread([] { kOnly->watch(); }).detach();
  return *kOnly;
}

void Watchdog::send(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(sending_);
  write_output(bytes);
}

std::optional<Bytes> Watchdog::receive() {
  return read_message([this](std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      const std::size_t count = read_input(bytes);
      if (count == 0) return false;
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
    if (has_tuner_gone(kTick)) {
      std::this_thread::sleep_for(500ms);  // The main thread normally sees the end of its input first.
      end_process(0);
    }
    const double allowed = allowed_seconds_;
    if (allowed > 0 && idle_ticks_++ * kTick >= std::chrono::duration<double>(allowed)) {
      send(encode(Reply{Failure{FailureKind::kTimeout, concat("no answer within ", allowed, " s")}}));
      end_process(1);
    }
    if (is_busy_ && tick % kTicksPerHeartbeat == 0) send(heartbeat());
  }
}

}  // namespace tilewright
