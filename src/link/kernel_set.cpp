#include "link/kernel_set.h"

#include <algorithm>
#include <cctype>

#include "runtime/os/parallel.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/stop_request.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

std::string symbol_for(std::string label, std::size_t number) {
  std::ranges::replace_if(label, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  constexpr std::size_t kLongestLabel = 200;  // A dump's files are named after the symbol.
  return concat("kernel", number, "_", label.substr(0, kLongestLabel));
}

// Lowest level last, so that the earlier files are there if LLVM fails.
void dump(const ModelKernel& dumped, const CpuTarget& target, const std::string& stem) {
  const auto& [use, kernel, code] = dumped;
  write_file(stem + ".loops", concat("# ", use.label, "\n# workload ", use.workload.id(), "\n# fingerprint ",
                                     to_hex(fingerprint(kernel)), "\n", kernel));
  write_file(stem + ".ll", compile_to_llvm_ir(kernel, kernel.run, target));
  write_file(stem + ".s", compile_to_assembly(kernel, kernel.run, target));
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
  for (std::size_t k = 0, tuned = scheduled.at_larger_sizes ? kernels_.size() : 0; k < tuned; ++k) {
    WorkloadUse use = kernels_[k].use;
    const std::optional<Workload> larger = scheduled.at_larger_sizes(use.workload);
    if (!larger) continue;
    larger_.emplace(std::exchange(use.workload, *larger).id(), larger->id());
    if (positions_.emplace(larger->id(), kernels_.size()).second) kernels_.push_back({.use = std::move(use)});
  }
  parallel_for(kernels_.size(), [&](std::size_t k) {
    stop_if_requested();
    kernels_[k].kernel = scheduled.lower(kernels_[k].use.workload);
  });
  compile(target);
}

void KernelSet::compile(const CpuTarget& target) {
  std::vector<const ModelKernel*> distinct;
  std::unordered_map<std::string, std::size_t> known;
  for (ModelKernel& each : kernels_) {
    auto& [use, kernel, code] = each;
    const auto [entry, is_new] = known.emplace(concat(use.workload.task_key, fingerprint(kernel)), code_.size());
    code = entry->second;
    if (!is_new) continue;
    distinct.push_back(&each);
    code_.push_back({.symbol = symbol_for(use.label, code), .first_phase = phase_count_});
    phase_count_ += static_cast<std::uint32_t>(kernel.run.size());
  }

  const CpuTarget packing_target = features_missing_on_host(target).empty() ? target : host_target(host_cpu_name());
  parallel_for(code_.size(), [&](std::size_t k) {
    stop_if_requested();
    const Kernel& kernel = distinct[k]->kernel;
    if (!scheduled_.dump_folder.empty())
      dump(*distinct[k], target, concat(scheduled_.dump_folder, "/", code_[k].symbol));
    if (!kernel.run.empty()) code_[k].image = compile_image(kernel, kernel.run, target);
    code_[k].used_to_prepare = buffers_used(kernel, kernel.prepare);
    code_[k].used_to_run = buffers_used(kernel, kernel.run);
    code_[k].prepare = std::make_unique<CompiledPhases>(kernel, kernel.prepare, packing_target);
  });
}

std::vector<const ModelKernel*> KernelSet::choices(const Step& step) const {
  std::vector<const ModelKernel*> found;
  const auto add = [&](const std::string& id) {
    const ModelKernel* kernel = &kernels_[positions_.at(id)];
    if (!std::ranges::contains(found, kernel)) found.push_back(kernel);
  };
  for (const SizeValues& typical : scheduled_.typical) {
    const std::string id = workload_of(step, scheduled_.layouts, typical).id();
    add(id);
    if (larger_.contains(id)) add(larger_.at(id));
  }
  return found;
}

std::vector<Array> KernelSet::pack(const ModelKernel& kernel, const std::function<Array(std::size_t)>& constant) {
  stop_if_requested();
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

std::uint32_t KernelSet::add_unpacker(std::string symbol, Kernel kernel) {
  const std::uint32_t first = phase_count_;
  phase_count_ += static_cast<std::uint32_t>(kernel.prepare.size());
  unpackers_.emplace_back(KernelCode{.symbol = std::move(symbol), .first_phase = first}, std::move(kernel));
  return first;
}

void KernelSet::compile_unpackers(const CpuTarget& target) {
  parallel_for(unpackers_.size(), [&](std::size_t k) {
    auto& [code, kernel] = unpackers_[k];
    code.image = compile_image(kernel, kernel.prepare, target);
  });
  for (auto& [code, kernel] : std::exchange(unpackers_, {})) code_.push_back(std::move(code));
}

}  // namespace tilewright
