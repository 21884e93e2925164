// The worker's end of its connection, with heartbeats and a timeout. If a kernel crashes or hangs, the worker reports
// that before it exits. So a tuner can tell a bad schedule from a lost connection.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>

#include "measure/worker/protocol.h"

namespace tilewright {

// A process has at most one, which lasts until it ends. It also ends the process if the tuner has gone.
class Watchdog {
 public:
  static Watchdog& start();

  void send(std::span<const std::byte> bytes);
  // From the first byte of a message until `rest`, the tuner gets heartbeats.
  std::optional<Bytes> receive();
  void rest();

  // Until `rest`, `note_progress` has to be called this often.
  void allow(double seconds);
  void note_progress() { idle_ticks_ = 0; }

 private:
  Watchdog() = default;
  [[noreturn]] void watch();

  std::mutex sending_;
  std::atomic<bool> is_busy_ = false;
  std::atomic<double> allowed_seconds_ = 0;  // Zero for no limit.
  std::atomic<std::int64_t> idle_ticks_ = 0;
};

}  // namespace tilewright
