#include "measure/program.h"

#include "codegen/codegen.h"

namespace tilewright {
namespace {

constexpr std::size_t kMostPackers = 128;

std::uint64_t packing_id(const Kernel& kernel) {
  Kernel packer{.prepare = kernel.prepare};
  const std::vector<bool> used = buffers_used(kernel, kernel.prepare);
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (!used[i] && kernel.buffers[i].role != BufferRole::kPacked) continue;
    packer.buffers.resize(i);
    packer.buffers.push_back(kernel.buffers[i]);
  }
  return fingerprint(packer);
}

}  // namespace

Code ProgramCompiler::compile_phases(const Kernel& kernel, const std::vector<Phase>& phases) const {
  if (phases.empty()) return {};
  CodeImage image = compile_image(kernel, phases, target_);
  Code code{.image = std::move(image.bytes)};
  const SizeValues sizes = workload_.size_values();
  for (std::size_t i = 0; i < phases.size(); ++i) {
    code.phases.push_back({.offset = image.entries[i],
                           .items = evaluate_size(phases[i].item_count(), sizes),
                           .scratch_bytes = evaluate_size(phases[i].scratch_bytes, sizes)});
  }
  return code;
}

KernelImage ProgramCompiler::compile(const Kernel& kernel) {
  KernelImage program{
      .id = fingerprint(kernel), .packing_id = packing_id(kernel), .run = compile_phases(kernel, kernel.run)};
  const std::vector<bool> used = buffers_used(kernel, kernel.run);
  for (std::size_t i = 0; i < kernel.buffers.size(); ++i) {
    const Buffer& buffer = kernel.buffers[i];
    const auto bytes_if = [&](BufferRole role) {
      return buffer.role == role ? evaluate_size(buffer.elements, workload_.size_values()) * bytes_of(buffer.type) : 0;
    };
    const bool is_constant = buffer.role == BufferRole::kPacked ||
                             (buffer.role == BufferRole::kInput && workload_.task->inputs[i].is_constant);
    const bool fits_cores = bytes_if(BufferRole::kInput) <= 2 * target_.threads * target_.l2_bytes;
    program.slots.push_back({.packed_bytes = bytes_if(BufferRole::kPacked),
                             .temporary_bytes = bytes_if(BufferRole::kTemporary),
                             .is_weight = is_constant && used[i] && !buffer.is_cold,
                             .is_fresh = buffer.role == BufferRole::kInput && !is_constant && fits_cores});
  }

  std::unique_lock lock(mutex_);
  if (const auto known = packers_.find(program.packing_id); known != packers_.end()) {
    program.prepare = known->second;
    return program;
  }
  lock.unlock();
  program.prepare = compile_phases(kernel, kernel.prepare);
  lock.lock();
  if (packers_.size() >= kMostPackers) packers_.clear();
  packers_.emplace(program.packing_id, program.prepare);
  return program;
}

}  // namespace tilewright
