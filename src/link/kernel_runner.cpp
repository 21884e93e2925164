#include "link/kernel_runner.h"

#include <algorithm>

#include "codegen/codegen.h"
#include "ir/rewrite.h"
#include "support/error.h"

namespace tilewright {
namespace {

SizeValues named(const Kernel& kernel, std::span<const std::int64_t> sizes) {
  SizeValues values;
  for (std::size_t k = 0; k < sizes.size(); ++k) values.emplace(kernel.sizes[k]->name, sizes[k]);
  return values;
}

}  // namespace

CompiledPhases::CompiledPhases(const Kernel& kernel, const std::vector<Phase>& phases, const CpuTarget& target)
    : kernel_(kernel), phases_(phases) {
  if (phases.empty()) return;
  CodeImage image = compile_image(kernel, phases, target);
  code_ = MappedCode(image.bytes);
  entries_ = std::move(image.entries);
}

KernelStatus CompiledPhases::run(std::span<const Array> buffers, std::span<const std::int64_t> sizes,
                                 ThreadPool& pool) const {
  const SizeValues values = named(kernel_, sizes);
  std::vector<void*> pointers;
  for (const Array& buffer : buffers) pointers.push_back(buffer.bytes().data());
  for (std::size_t k = 0; k < phases_.size(); ++k) {
    const KernelStatus status = pool.run({.function = code_.entry(entries_[k]),
                                          .buffers = pointers.data(),
                                          .sizes = sizes.data(),
                                          .items = evaluate_size(phases_[k].item_count(), values),
                                          .scratch_bytes = evaluate_size(phases_[k].scratch_bytes, values)});
    if (status != KernelStatus::kOk) return status;
  }
  return KernelStatus::kOk;
}

Array zeroed_buffer(DType type, std::int64_t elements) {
  return {type == DType::kString ? DType::kInt64 : type, {std::max<std::int64_t>(elements, 0)}};
}

Array run_kernel(const Kernel& kernel, const CpuTarget& target, std::span<const Array> inputs,
                 std::span<const std::int64_t> sizes) {
  const SizeValues values = named(kernel, sizes);
  std::vector<Array> buffers(inputs.begin(), inputs.end());
  for (const Buffer& buffer : std::span(kernel.buffers).subspan(inputs.size())) {
    const std::int64_t elements = buffer.role == BufferRole::kScratch ? 0 : evaluate_size(buffer.elements, values);
    buffers.push_back(zeroed_buffer(buffer.type, elements));
    if (buffer.role != BufferRole::kPacked) std::ranges::fill(buffers.back().bytes(), std::byte{0xff});
  }
  ThreadPool pool(target.threads);
  for (const auto* phases : {&kernel.prepare, &kernel.run}) {
    if (CompiledPhases(kernel, *phases, target).run(buffers, sizes, pool) != KernelStatus::kOk) {
      throw InputError({.cause = "an index is out of range"});
    }
  }
  return buffers[inputs.size()];
}

}  // namespace tilewright
