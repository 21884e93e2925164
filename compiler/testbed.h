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
  // For builds that run in this process, such as calibration's: this machine, whatever the host and the workers.
  CpuTarget native_cpu() const;
  // Null if code runs in this process. A driver is always loaded by a worker, since it may crash or hang.
  const std::shared_ptr<Runner>& workers() const { return workers_; }
  // The name of the device that the workers drive. Empty if they have only the emulator.
  const std::string& device() const { return device_; }

  // These describe the machine that runs the code.
  const Machine& machine() const { return machine_; }
  Peaks measure_peaks(const CpuTarget& cpu, const std::set<std::string>& factors) const;
  // Whether it can run the code of `cpu()`.
  bool is_runnable() const;
  // Throws InputError unless it can.
  void require_runnable() const;
  // Likewise unless the target's own candidates can be measured, which for the emulator needs no host.
  void require_tunable() const;

 private:
  void choose_host(const MachineOptions& options);

  std::shared_ptr<Runner> workers_;
  std::string device_;
  Machine machine_;
  Fleet fleet_;
  Target target_;
  CpuTarget cpu_;
};

}  // namespace tilewright
