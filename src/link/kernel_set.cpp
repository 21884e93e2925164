#include "link/kernel_set.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <exception>

#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

// Hands out jobs one by one, since they differ widely in length. Rethrows the first one's exception.
void for_each_job(ThreadPool& pool, std::size_t count, const std::function<void(std::size_t)>& job) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  pool.for_ranges(std::min<std::int64_t>(pool.threads(), std::ssize(failures)), [&](std::int64_t, std::int64_t) {
    for (std::size_t k = next++; k < count; k = next++) {
      try {
        job(k);
      } catch (...) {
        failures[k] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

std::string symbol_for(std::string label, std::size_t number) {
  std::ranges::replace_if(label, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return concat("kernel", number, "_", label);
}

}  // namespace

std::vector<WorkloadUse> list_workloads(const Graph& graph, const std::vector<Layout>& layouts,
                                        const std::vector<SizeValues>& typical) {
  std::vector<WorkloadUse> all;
  std::unordered_map<std::string, std::size_t> positions;
  for (const SizeValues& sizes : typical) {
    for (WorkloadUse& use : list_workloads(graph, layouts, sizes)) {
      const auto [known, is_new] = positions.emplace(use.workload.id(), all.size());
      if (is_new) {
        all.push_back(std::move(use));
      } else {
        all[known->second].count += use.count;
      }
    }
  }
  return all;
}

std::string place_of(const std::vector<Origin>& origins) {
  return origins.empty() ? "the model" : concat("node '", origins[0].node, "' (", origins[0].op_type, ")");
}

KernelSet::KernelSet(const ScheduledGraph& scheduled, const CpuTarget& target)
    : scheduled_(scheduled), pool_(available_threads()) {
  for (WorkloadUse& use : list_workloads(scheduled.graph, scheduled.layouts, scheduled.typical)) {
    positions_.emplace(use.workload.id(), kernels_.size());
    kernels_.push_back({.use = std::move(use)});
  }
  for_each_job(pool_, kernels_.size(),
               [&](std::size_t k) { kernels_[k].kernel = scheduled.lower(kernels_[k].use.workload); });
  compile(target);
}

void KernelSet::compile(const CpuTarget& target) {
  std::vector<const Kernel*> distinct;
  std::unordered_map<std::string, std::size_t> known;
  std::uint32_t phase_count = 0;
  for (auto& [use, kernel, code] : kernels_) {
    const auto [entry, is_new] = known.emplace(concat(use.workload.task_key, fingerprint(kernel)), code_.size());
    code = entry->second;
    if (!is_new) continue;
    distinct.push_back(&kernel);
    code_.push_back({.symbol = symbol_for(use.label, code), .first_phase = phase_count});
    phase_count += static_cast<std::uint32_t>(kernel.run.size());
  }

  const CpuTarget packing_target = features_missing_on_host(target).empty() ? target : host_target(host_cpu_name());
  for_each_job(pool_, code_.size(), [&](std::size_t k) {
    const Kernel& kernel = *distinct[k];
    if (!kernel.run.empty()) code_[k].image = compile_image(kernel, kernel.run, target);
    code_[k].used_to_prepare = buffers_used(kernel, kernel.prepare);
    code_[k].used_to_run = buffers_used(kernel, kernel.run);
    code_[k].prepare = std::make_unique<CompiledPhases>(kernel, kernel.prepare, packing_target);
  });
}

std::vector<const ModelKernel*> KernelSet::choices(const Step& step) const {
  std::vector<const ModelKernel*> found;
  for (const SizeValues& typical : scheduled_.typical) {
    const ModelKernel* kernel = &kernels_[positions_.at(workload_of(step, scheduled_.layouts, typical).id())];
    if (!std::ranges::contains(found, kernel)) found.push_back(kernel);
  }
  return found;
}

std::vector<Array> KernelSet::pack(const ModelKernel& kernel, const std::function<Array(std::size_t)>& constant) {
  const KernelCode& code = code_[kernel.code];
  std::vector<Array> buffers(kernel.kernel.buffers.size());
  for (std::size_t k = 0; k < buffers.size(); ++k) {
    const Buffer& buffer = kernel.kernel.buffers[k];
    if (buffer.role == BufferRole::kPacked) buffers[k] = zeroed_buffer(buffer.type, evaluate_size(buffer.elements, {}));
    if (buffer.role == BufferRole::kInput && code.used_to_prepare[k]) buffers[k] = constant(k);
  }
  if (code.prepare->run(buffers, {}, pool_) != KernelStatus::kOk) {
    throw InputError({place_of(kernel.use.origins), "a constant index is out of range"});
  }
  return buffers;
}

}  // namespace tilewright
