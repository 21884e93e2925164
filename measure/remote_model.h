// A built library, run by a worker. It is sent when it is first called, and again if that worker is lost.
#pragma once

#include <memory>
#include <span>

#include "measure/runner.h"

namespace tilewright {

class RemoteModel {
 public:
  // `owner` keeps `weights` alive.
  RemoteModel(std::shared_ptr<Runner> workers, ModelStart start, std::span<const std::byte> weights,
              std::shared_ptr<const void> owner);

  // Throws InputError if the model refuses the inputs, or crashes.
  CallResult call(const NamedArrays& inputs, const CallKind& kind) const;

 private:
  void send_to(WorkerProcess& worker) const;

  std::shared_ptr<Runner> workers_;
  ModelStart start_;
  std::span<const std::byte> weights_;
  std::shared_ptr<const void> owner_;
};

Peaks measure_peaks(const CpuTarget& target, const std::set<std::string>& factors, Runner& workers);

}  // namespace tilewright
