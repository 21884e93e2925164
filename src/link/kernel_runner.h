// Compiles a kernel and runs it in this process: for packing weights, and for tests.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/kernel.h"
#include "runtime/os/cpu_target.h"
#include "runtime/os/mapped_code.h"
#include "runtime/os/thread_pool.h"
#include "support/array.h"

namespace tilewright {

// The `prepare` or the `run` phases of a kernel, which must outlive this. This machine must be able to run `target`.
class CompiledPhases {
 public:
  CompiledPhases(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target);

  // `buffers` follows Kernel::buffers, and `sizes` follows Kernel::sizes. Stops after a phase that fails.
  KernelStatus run(std::span<const Array> buffers, std::span<const std::int64_t> sizes, ThreadPool& pool) const;

 private:
  const Kernel& kernel_;
  const std::vector<Phase>& phases_;
  MappedCode code_;
  std::vector<std::uint64_t> entries_;
};

// Of rank 1, with strings as int64 handles.
Array zeroed_buffer(DType type, std::int64_t elements);

// Compiles, packs and runs. Inputs are read as they lie in memory, with strings as handles. The output has rank 1, and
// any element that the kernel did not write has all bits set. Throws InputError for an index out of range.
Array run_kernel(const Kernel& kernel, const CpuTarget& target, std::span<const Array> inputs,
                 std::span<const std::int64_t> sizes = {});

}  // namespace tilewright
