// Compiles the kernels of one workload into programs that a worker can run.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "graph/workload.h"
#include "ir/kernel.h"
#include "measure/worker/protocol.h"
#include "runtime/os/cpu_target.h"

namespace tilewright {

class ProgramCompiler {
 public:
  ProgramCompiler(Workload workload, CpuTarget target) : workload_(std::move(workload)), target_(std::move(target)) {}

  // May be called from several threads at once. Many kernels pack alike, and that code is compiled once.
  KernelImage compile(const Kernel& kernel);

 private:
  Code compile_phases(const Kernel& kernel, const std::vector<Phase>& phases) const;

  Workload workload_;
  CpuTarget target_;
  std::mutex mutex_;
  std::map<std::uint64_t, Code> packers_;  // By KernelImage::packing_id.
};

}  // namespace tilewright
