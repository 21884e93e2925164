// A worker's end of the line. A worker that a kernel has crashed or hung says so itself before it ends, so a tuner
// never blames a schedule for one that merely vanishes.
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
  // From the first byte of a message until `rest`, the tuner gets signs of life.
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
