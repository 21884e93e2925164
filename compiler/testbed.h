// The target, and the machines on which its code runs: this one, or workers.
#pragma once

#include <memory>

#include "measure/worker/peaks.h"
#include "runtime/os/machine.h"
#include "target/fleet.h"
#include "tilewright/options.h"

namespace tilewright {

class Runner;

inline constexpr int kMostWorkers = 256;

class Testbed {
 public:
  // Starts the workers that the options name, and waits for the first.
  Testbed(const MachineOptions& options, const Notes& on_note);
  // The same machines, with one variant of a list as the target.
  Testbed with_target(const CpuTarget& cpu) const;

  // Of a list, it is the one that the machine takes, or else the lowest.
  const Target& target() const { return target_; }
  // Empty unless the options name a list of targets.
  const Fleet& fleet() const { return fleet_; }
  // The CPU that runs a library: the target itself, or the host that drives it.
  const CpuTarget& cpu() const { return cpu_; }
  // Null if code runs on this machine.
  const std::shared_ptr<Runner>& workers() const { return workers_; }

  // These describe the machine that runs the code.
  const Machine& machine() const { return machine_; }
  Peaks measure_peaks(const CpuTarget& cpu, const std::set<std::string>& factors) const;
  // Throws InputError unless it can run the target's code.
  void require_runnable() const;

 private:
  std::shared_ptr<Runner> workers_;
  Machine machine_;
  Fleet fleet_;
  Target target_;
  CpuTarget cpu_;
};

}  // namespace tilewright
