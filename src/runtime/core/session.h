// Implements a session of the C API: it checks the caller's tensors, finds an executor, and hands back results.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/core/c_types.h"
#include "runtime/core/device_slot.h"
#include "runtime/core/executor.h"
#include "runtime/core/unpacked_weights.h"

namespace tilewright {

struct RunOptions {
  const tilewright_profile* profile = nullptr;
  tilewright_host host{};
};

class Session {
 public:
  // Throws RunError, as does `run`. Zero threads means as many as the model was built for, if the process may use
  // that many. `unpacked` belongs to this model, and outlives the session. `driver` has been checked.
  Session(LinkedModel model, UnpackedWeights& unpacked, int threads,
          const std::optional<tilewright_driver>& driver = std::nullopt);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Safe from several threads. One call has the session's threads; any that overlap it work alone, in memory of their
  // own, rather than wait.
  void run(std::span<const tilewright_input> inputs, std::span<tilewright_output> outputs, RunOptions options = {});

 private:
  class Call;

  int threads_for(int wanted) const;
  Call& borrow_call();

  LinkedModel model_;
  int default_threads_ = 1;
  std::optional<UnpackedWeights::Loan> unpacked_;
  DeviceSlot device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Call>> calls_;
};

void release_output(tilewright_output& output);

}  // namespace tilewright
